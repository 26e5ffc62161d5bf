"""What ncgds doctor, and the library's own report, say about DMA. The argument names a class."""

import json
import os
import unittest
from pathlib import Path

from support import TestCase, run

GPFS, WEKA, LUSTRE, OVERLAY = "0x47504653", "0x18031977", "0x0bd00bd0", "0x794c7630"
RDMA = {"rdma_dev_addr_list": ["192.0.2.1"]}
FORCED = {"properties": {"force_compat_mode": True}}
DMA, COMPATIBILITY = "dma", "compatibility"


def doctor(*launcher, config=None, **env):
    """The findings, with `config` as cufile.json. Like NVIDIA's own, that has comments."""
    Path("cufile.json").write_text("// settings\n" + json.dumps(config or {"properties": {}}))
    done = run(*launcher, "ncgds", "doctor", "--json", "--require-dma", status=None,
               CUFILE_ENV_PATH_JSON=os.path.abspath("cufile.json"), **env)
    found = json.loads(done.stdout)
    assert found["problems"] == [] and done.returncode == (0 if found["dma"] else 3), done
    return found


def counted(**paths):
    return {"nvfs": 0, "p2p": 0, "posix": 0, **paths}


def notes(found):
    """What the library said about compatibility mode while it moved the uncompressed variable."""
    (plain,) = [v for v in found["round_trip"]["variables"] if v["name"] == "/plain"]
    return [note for note in plain["notes"] if "compatibility mode" in note]


class Findings(TestCase):
    def assertTransports(self, found, write, read, reason=None):
        gpu = found["gpu"]
        self.assertEqual((gpu["write"]["transport"], gpu["read"]["transport"]), (write, read))
        self.assertEqual((gpu["transport"], found["dma"]), (write, write == DMA))
        self.assertEqual(found["warnings"], [gpu["reason"]] if reason else [])
        if reason:
            self.assertIn(reason, gpu["reason"])

    def assertInferred(self, found, write, read, reason=None):
        """Without counters, the doctor and the library inside a program say the same."""
        self.assertTransports(found, write, read, reason)
        self.assertCounted(found, None)
        self.assertEqual([reason in note for note in notes(found)], [True] if reason else [])

    def assertCounted(self, found, paths):
        self.assertEqual([found["gpu"][way]["counted"] for way in ("write", "read")], [paths] * 2)


class Simulated(Findings):
    def test_gpfs_and_weka_write_by_dma_only_when_told_to(self):
        for magic, name, key in ((GPFS, "gpfs", "gds_write_support"),
                                 (WEKA, "weka", "rdma_write_support")):
            with self.subTest(name):
                found = doctor(config={"properties": RDMA}, SIMGPU_FILE_SYSTEM=magic)
                self.assertInferred(found, COMPATIBILITY, DMA, f"fs.{name}.{key}")
                found = doctor(config={"fs": {name: {key: True, **RDMA}}}, SIMGPU_FILE_SYSTEM=magic)
                self.assertInferred(found, DMA, DMA)

    def test_gpfs_and_weka_need_an_rdma_address(self):
        for magic in (GPFS, WEKA):
            found = doctor(SIMGPU_FILE_SYSTEM=magic)
            self.assertInferred(found, COMPATIBILITY, COMPATIBILITY, "rdma_dev_addr_list")

    def test_writes_over_the_network_can_be_turned_off(self):
        config = {"properties": {"gds_rdma_write_support": False}}
        found = doctor(config=config, SIMGPU_FILE_SYSTEM=LUSTRE)
        self.assertInferred(found, COMPATIBILITY, DMA, "gds_rdma_write_support")
        self.assertInferred(doctor(config=config), DMA, DMA)

    def test_forced_compatibility_is_traced_to_its_source(self):
        for options, source in (({"config": FORCED}, "force_compat_mode is true in cufile.json"),
                                ({"CUFILE_FORCE_COMPAT_MODE": "TRUE"}, "MODE is set; unset"),
                                ({}, "the program has set")):
            with self.subTest(source):
                found = doctor(SIMGPU_CUFILE="forced", **options)
                self.assertInferred(found, COMPATIBILITY, COMPATIBILITY, source)

    def test_a_cufile_that_cannot_be_asked_is_judged_by_its_file_and_variable(self):
        old = {"SIMGPU_CUFILE_VERSION": 1130}
        found = doctor(config=FORCED, **old)
        self.assertInferred(found, COMPATIBILITY, COMPATIBILITY, "cufile.json")
        found = doctor(CUFILE_FORCE_COMPAT_MODE="true", **old)
        self.assertInferred(found, COMPATIBILITY, COMPATIBILITY, "CUFILE_FORCE_COMPAT_MODE is set")
        found = doctor(config=FORCED, CUFILE_FORCE_COMPAT_MODE="false", **old)
        self.assertInferred(found, DMA, DMA)

    def test_p2pdma_needs_no_kernel_module_but_serves_only_drives(self):
        self.assertInferred(doctor(SIMGPU_CUFILE="p2pdma"), DMA, DMA)
        found = doctor(SIMGPU_CUFILE="p2pdma", SIMGPU_FILE_SYSTEM=LUSTRE)
        self.assertInferred(found, COMPATIBILITY, COMPATIBILITY, "P2PDMA serves only")
        found = doctor(SIMGPU_CUFILE="p2pdma", SIMGPU_CUFILE_VERSION=1160)
        self.assertTransports(found, DMA, DMA)
        self.assertCounted(found, counted(p2p=1))
        self.assertEqual(notes(found), [])

    def test_the_counters_show_a_fallback_that_no_setting_explains(self):
        for version in (1150, 1190):
            found = doctor(SIMGPU_CUFILE="fallback", SIMGPU_CUFILE_VERSION=version)
            self.assertTransports(found, COMPATIBILITY, COMPATIBILITY, "gdscheck")
            self.assertCounted(found, counted(posix=1))

    def test_the_counters_show_dma_on_a_file_system_that_we_do_not_know(self):
        found = doctor(SIMGPU_FILE_SYSTEM=OVERLAY, SIMGPU_CUFILE_VERSION=1150)
        self.assertTransports(found, DMA, DMA)
        self.assertCounted(found, counted(nvfs=1))

    def test_counters_that_have_moved_or_fail_are_not_believed(self):
        for env in ({"SIMGPU_CUFILE_COUNTERS": 145}, {"SIMGPU_FAIL": "cuFileGetStatsL3:1+"}):
            self.assertInferred(doctor(SIMGPU_CUFILE_VERSION=1300, **env), DMA, DMA)

    def test_the_text_gives_the_evidence(self):
        for version, evidence in ((1140, "inferred from"), (1150, "counted by cuFile: 1 nvidia")):
            text = run("ncgds", "doctor", SIMGPU_CUFILE_VERSION=version).stdout
            self.assertRegex(text, rf"writing +DMA \({evidence}.*\n +reading +DMA \({evidence}")


class RealCufile(Findings):
    """NVIDIA's library on the simulated driver, where it has only its compatibility mode."""

    def doctor(self, folder, **options):
        cache = Path(os.environ["NCGDS_CACHE"], folder)
        return doctor(os.environ["SIMGPU_RUN"], "--real-cufile", NCGDS_CACHE=cache, **options)

    def test_it_is_asked_whether_compatibility_is_forced(self):
        found = self.doctor(".", config=FORCED)
        self.assertEqual(found["gpu"]["cufile_version"], "1.14")
        self.assertInferred(found, COMPATIBILITY, COMPATIBILITY, "force_compat_mode is true")

    def test_both_layouts_of_its_counters_are_read(self):
        vanilla = {"properties": {"vanilla_posix_io_mode": True}}
        for version, config, reason in (("1.15", None, "nvidia-fs"), ("1.20", vanilla, "vanilla")):
            with self.subTest(version):
                found = self.doctor(f"cufile-{version}", config=config)
                self.assertEqual(found["gpu"]["cufile_version"], version)
                self.assertTransports(found, COMPATIBILITY, COMPATIBILITY, reason)
                self.assertCounted(found, counted(posix=1))


unittest.main()

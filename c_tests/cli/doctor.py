"""ncgds doctor. The argument is the prefix of the netCDF stack."""

import json
import os
import sys
import unittest
from pathlib import Path

from support import ON_DEVICE, TestCase, run

PREFIX = sys.argv.pop()
SIMULATED = os.environ["NCGDS_TEST_MEMORY"] == "simulator"
VARIABLE = 2 << 20

# Whatever packages this Python has must not count: doctor_python.py tests those.
Path("bare-python").write_text(f'#!/bin/sh\nexec "{sys.executable}" -S -E "$@"\n')
Path("bare-python").chmod(0o755)
os.environ["NCGDS_PYTHON"] = os.path.abspath("bare-python")


def doctor(*words, status=0, **env):
    if not ON_DEVICE:
        env["CUDA_VISIBLE_DEVICES"] = ""
    return json.loads(run("ncgds", "doctor", "--json", *words, status=status, **env).stdout)


def routes(found, direction):
    (plain,) = [v for v in found["round_trip"]["variables"] if v["name"] == "/plain"]
    return {route: size for route, size in plain[direction].items() if size}


class Doctor(TestCase):
    def test_it_finds_the_stack_whose_tools_are_in_the_path(self):
        libraries = doctor()["libraries"]
        self.assertIn(libraries["netcdf_version"], run("nc-config", "--version").stdout.split())
        for name in ("netcdf_path", "hdf5_path"):
            self.assertTrue(Path(libraries[name]).is_relative_to(Path(PREFIX).resolve()), libraries)
        self.assertRegex(libraries["hdf5_version"], r"^[12]\.\d+\.\d+$")
        self.assertEqual(doctor("--netcdf", PREFIX)["libraries"], libraries)

    def test_the_round_trip_uses_the_memory_there_is_and_leaves_nothing(self):
        found = doctor()
        self.assertEqual(found["problems"], [])
        self.assertEqual(found["round_trip"]["memory"], "device" if ON_DEVICE else "host")
        self.assertEqual(bool(found["gpu"]["gpus"]), ON_DEVICE)
        route = {"none": "host", "staged": "staged"}.get(found["gpu"]["transport"], "cufile")
        for direction in ("written", "read"):
            self.assertEqual(routes(found, direction), {route: VARIABLE})
        self.assertNotIn("NCGDS_COMPRESS", str(found["round_trip"]))
        self.assertEqual(os.listdir(), [])

    def test_without_dma_it_still_works_but_can_be_made_to_fail(self):
        found = doctor("--require-dma", status=3, NCGDS_CUFILE="off")
        self.assertFalse(found["dma"])
        self.assertEqual(routes(found, "written"), {"staged" if ON_DEVICE else "host": VARIABLE})

    def test_each_setting_is_shown_with_its_source(self):
        Path(".ncrc").write_text("\nhdf5.vfd = gds\n")
        found = doctor(NCGDS_MEMORY="1.5g", NCGDS_COMPRESS="hist* = ZSTD, out*")
        rows = {row["name"]: (row["value"], row["source"]) for row in found["settings"]}
        self.assertEqual(rows["NCGDS_VFD"], ("gds", os.path.abspath(".ncrc") + ":2"))
        self.assertEqual(rows["NCGDS_MEMORY"], ("1536M", "environment"))
        self.assertEqual(rows["NCGDS_COMPRESS"], ("hist*=zstd3,out*=deflate1", "environment"))
        self.assertEqual(rows["NCGDS_CUFILE"], ("auto", "default"))

    def test_the_round_trip_is_the_same_under_a_setting_that_compresses_every_file(self):
        self.assertEqual(doctor(NCGDS_COMPRESS="*=zstd")["round_trip"], doctor()["round_trip"])

    def test_the_cpus_are_shown(self):
        cpu = str(max(os.sched_getaffinity(0)))
        for words, source in ((["taskset", "-c", cpu], "default"),
                              (["env", f"NCGDS_CPUS={cpu},8191"], "environment")):
            found = json.loads(run(*words, "ncgds", "doctor", "--json").stdout)
            self.assertIn({"name": "NCGDS_CPUS", "value": cpu, "source": source}, found["settings"])

    def test_each_problem_is_named_with_a_remedy(self):
        Path("libnetcdf.so").write_text("not a library")
        for words, env, named in (
                (["missing"], {}, "missing"), (["--netcdf", "missing"], {}, "missing"),
                (["--netcdf", "libnetcdf.so"], {}, "libnetcdf.so"),
                ([], {"NCGDS_THREADS": "0"}, "NCGDS_THREADS=0"),
                ([], {"NCGDS_COMPRESS": "*=zstd99"}, "NCGDS_COMPRESS=*=zstd99"),
                ([], {"NCGDS_VFD": "no_such_driver"}, "no_such_driver")):
            with self.subTest(words=words, env=env):
                (problem,) = doctor(*words, status=1, **env)["problems"]
                self.assertIn(named, problem)
                self.assertIn("; ", problem)

    def test_being_switched_off_is_a_warning(self):
        self.assertIn("ncgds is off", doctor(NCGDS_VFD="off")["warnings"][0])

    def test_the_text_ends_with_a_verdict(self):
        done = run("ncgds", "doctor")
        self.assertRegex(done.stdout, r"/deflated .*\n(.*\n)*ncgds works here.*\n$")
        done = run("ncgds", "doctor", status=1, NCGDS_MEMORY="lots")
        self.assertRegex(done.stdout, r"problem: NCGDS_MEMORY=lots.*\nncgds does not work.*\n$")


class DoctorWithAFaultyGpu(TestCase):
    def test_only_real_dma_is_called_dma(self):
        for env, transport in (({}, "dma"), ({"SIMGPU_CUFILE": "compatibility"}, "compatibility"),
                               ({"SIMGPU_CUFILE": "broken"}, "staged")):
            with self.subTest(env=env):
                dma = transport == "dma"
                found = doctor("--require-dma", status=0 if dma else 3, **env)
                self.assertEqual((found["gpu"]["transport"], found["dma"]), (transport, dma))
                self.assertEqual(len(found["warnings"]), 0 if dma else 1)
                verdict = run("ncgds", "doctor", **env).stdout.splitlines()[-1]
                self.assertEqual("GPUDirect Storage is on" in verdict, dma)

    def test_a_required_cufile_that_is_broken_is_a_problem(self):
        (problem,) = doctor(status=1, SIMGPU_CUFILE="broken", NCGDS_CUFILE="require")["problems"]
        self.assertIn("NCGDS_CUFILE", problem)

    def test_a_driver_without_gpus_is_a_warning(self):
        found = doctor(SIMGPU_DEVICES=0)
        self.assertEqual(found["round_trip"]["memory"], "host")
        self.assertIn("no usable GPU", found["warnings"][0])


unittest.main(defaultTest=None if SIMULATED else "Doctor")

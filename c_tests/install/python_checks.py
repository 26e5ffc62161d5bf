"""What must hold for the Python package, however it was installed."""

import json
import os
import re
import shutil
import tempfile
import unittest
from pathlib import Path

from support import SOURCE, run, run_sample

CACHE = Path(os.environ["NCGDS_CACHE"])
MAIN_JOB = Path(__file__).with_name("main_job.py")
JOB_BYTES = 1 << 20
VERSION = re.search(r'(?m)^version = "(.*)"', (SOURCE / "Cargo.toml").read_text())[1]
# pip takes everything else from a folder that scripts/setup has filled.
OFFLINE = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": CACHE / "wheels", "PIP_NO_CACHE_DIR": 1,
           "PIP_COMPILE": 0, "PYTHONPATH": None}


class Environment:
    """A new virtual environment, far from the checkout, that lasts as long as the test module."""

    def __init__(self):
        self.top = Path(tempfile.mkdtemp(prefix="ncgds-user.")).resolve()
        unittest.addModuleCleanup(shutil.rmtree, self.top)
        self.bin = self.top / "venv/bin"
        run(CACHE / "release/bin/python", "-m", "venv", self.bin.parent)
        (self.site_packages,) = self.top.glob("venv/lib/*/site-packages")
        (self.bin / "bash").symlink_to(shutil.which("bash"))
        # With these settings there is no cargo, rustc, cc or cmake to be found.
        self.bare = {**OFFLINE, "PATH": self.bin, "HOME": self.top, "CARGO_HOME": None}
        self.with_compilers = {**OFFLINE, "PATH": f"{self.bin}:{os.environ['PATH']}"}

    def run(self, *command, **options):
        return run(*command, **self.bare, **options)


class ReadsBack:
    def assertStockReadsTheMainJob(self, path):
        dump = run("ncdump", "-s", path).stdout
        self.assertIn("ta:_DeflateLevel = 4", dump)
        values = re.findall(r"\d+", dump.split("data:")[1])
        self.assertTrue(list(map(int, values)) == list(range(JOB_BYTES // 4)), "wrong values")


class PipInstalled(ReadsBack):
    """For a TestCase that has an `environment`."""

    def write_with_the_main_job(self):
        self.environment.run("python", MAIN_JOB, "out.nc")
        self.assertCarried("written", JOB_BYTES, "out.nc", "/ta")

    def test_a_script_that_enables_it_has_its_data_carried(self):
        self.write_with_the_main_job()
        self.assertStockReadsTheMainJob("out.nc")

    def test_the_command_runs_an_unchanged_program(self):
        self.write_with_the_main_job()
        self.environment.run("ncgds", "run", shutil.which("nccopy"), "-d1", "out.nc", "copy.nc")
        self.assertCarried("written", JOB_BYTES, "copy.nc", "/ta")
        run("same_files", "--values", "out.nc", "copy.nc")

    def test_the_doctor_is_content_with_the_packages_own_library(self):
        run_sample("install.md", "ncgds doctor", **self.environment.bare)
        found = json.loads(self.environment.run("ncgds", "doctor", "--json").stdout)
        self.assertEqual(Path(found["library"]),
                         self.environment.site_packages / "ncgds/lib/libncgds.so.0")

    def test_the_command_and_the_package_have_cargos_version(self):
        self.assertEqual(self.environment.run("ncgds", "--version").stdout, f"ncgds {VERSION}\n")
        self.assertTrue((self.environment.site_packages / f"ncgds-{VERSION}.dist-info").is_dir())

    def test_it_has_the_header_the_types_and_the_licences(self):
        for name in ("include/netcdf_gds.h", "py.typed"):
            self.assertTrue((self.environment.site_packages / "ncgds" / name).is_file(), name)
        (licences,) = self.environment.site_packages.glob("ncgds-*.dist-info/licenses")
        self.assertEqual((licences / "LICENSE").read_text(), (SOURCE / "LICENSE").read_text())
        notices = (licences / "THIRD-PARTY-NOTICES").read_text()
        for owner in ("Eric Biggers", "Meta Platforms", "Rust standard"):
            self.assertTrue(owner in notices, owner)

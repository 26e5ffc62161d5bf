"""pip builds the package from a git URL, from an sdist and in place.

The arguments are cargo and its output folder for the release profile.
"""

import os
import platform
import sys
import unittest
import zipfile
from pathlib import Path

import checkout
from python_checks import CACHE, JOB_BYTES, MAIN_JOB, VERSION, Environment, PipInstalled
from support import TestCase, run, run_sample

CARGO, CARGO_OUTPUT = sys.argv[1], Path(sys.argv[2])
CHECKOUT = checkout.TOP / "checkout"
TARGET = CHECKOUT / "target"


def postdate_cargos_outputs():
    """pip's own copy of the sources gets today's date, and must still look older than these."""
    run(CARGO, "build", "--locked", "--release", cwd=CHECKOUT)
    year = 365 * 86400 * 10**9
    for path, time in [(path, path.stat().st_mtime_ns + year) for path in TARGET.rglob("*")]:
        os.utime(path, ns=(time, time))


def setUpModule():
    checkout.clone()
    checkout.spare_cargo_its_work(CARGO_OUTPUT)
    postdate_cargos_outputs()
    os.environ["CARGO_TARGET_DIR"] = str(TARGET)


class FromGit(PipInstalled, TestCase):
    @classmethod
    def setUpClass(cls):
        cls.environment = Environment()
        run_sample("install.md", "git+", cwd=cls.environment.top, REPOSITORY=checkout.URL,
                   **cls.environment.with_compilers)


class FromSource(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.environment = Environment()

    def test_an_sdist_gives_a_wheel_that_claims_no_manylinux(self):
        run(CACHE / "release/bin/hatchling", "build", "-t", "sdist", "-d", Path.cwd(), cwd=CHECKOUT)
        run("pip", "wheel", "--no-deps", f"ncgds-{VERSION}.tar.gz",
            **self.environment.with_compilers)
        with zipfile.ZipFile(f"ncgds-{VERSION}-py3-none-linux_{platform.machine()}.whl") as wheel:
            self.assertEqual(wheel.read("ncgds/lib/libncgds.so.0"),
                             (TARGET / "release/libncgds.so").read_bytes())

    def test_an_editable_install_finds_the_library(self):
        run("pip", "install", "--editable", ".", cwd=CHECKOUT, **self.environment.with_compilers)
        self.environment.run("python", MAIN_JOB, "out.nc")
        self.assertCarried("written", JOB_BYTES, "out.nc", "/ta")
        self.assertEqual(run("git", "status", "--porcelain", cwd=CHECKOUT).stdout, "")

    def test_without_cargo_it_says_what_to_do(self):
        done = self.environment.run("pip", "install", ".", cwd=CHECKOUT, status=1)
        self.assertRegex(done.stderr, "ncgds: cargo is not in PATH; install Rust.*scripts/release")


unittest.main(argv=sys.argv[:1])

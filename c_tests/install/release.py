"""The wheel and the archive of scripts/release, each used with the checkout gone.

The argument is cargo's output folder for the release profile.
"""

import os
import platform
import re
import shutil
import sys
import unittest
import zipfile
from pathlib import Path

import checkout
from checkout import TOP
from prefix_checks import Packaged
from python_checks import CACHE, JOB_BYTES, MAIN_JOB, VERSION, Environment, PipInstalled, ReadsBack
from support import LIBRARY, SOURCE, TestCase, run, run_sample

ARCH = platform.machine()
WHEEL = TOP / f"dist/ncgds-{VERSION}-py3-none-manylinux_2_28_{ARCH}.whl"
ARCHIVE = TOP / f"dist/ncgds-{VERSION}-linux-{ARCH}.tar.gz"
PREFIX = TOP / "archive"


def setUpModule():
    checkout.clone()
    checkout.spare_cargo_its_work(Path(sys.argv[1]))
    run_sample("dev/packaging.md", "scripts/release", cwd="checkout")
    os.rename("checkout/dist", "dist")
    checkout.remove()
    run_sample("install.md", "tar -x", cwd="dist", PREFIX=PREFIX)
    with zipfile.ZipFile(WHEEL) as wheel:
        wheel.extractall("wheel")


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def released_files():
    return {path: path.read_bytes() for folder in (PREFIX, TOP / "wheel")
            for path in folder.rglob("*") if path.is_file() and not path.is_symlink()}


class Wheel(PipInstalled, TestCase):
    @classmethod
    def setUpClass(cls):
        cls.environment = Environment()
        run_sample("install.md", ".whl", cwd=WHEEL.parent, **cls.environment.bare)


class Archive(Packaged, TestCase):
    prefix = PREFIX

    def test_it_has_what_cmake_installs_and_the_notices(self):
        run("cmake", "--install", LIBRARY.parents[1], "--prefix", "installed")
        notices = {f"share/doc/ncgds/{name}"
                   for name in ("THIRD-PARTY-NOTICES", "COPYRIGHT-library.html")}
        self.assertEqual(files_under(PREFIX) - notices, files_under(Path("installed")))


class Contents(TestCase):
    def test_dist_holds_the_wheel_and_the_archive(self):
        self.assertEqual(set(WHEEL.parent.iterdir()), {WHEEL, ARCHIVE})

    def test_the_wheel_and_the_archive_hold_the_same_binaries_and_notices(self):
        for name in ("libncgds.so.0", "bin/ncgds", "THIRD-PARTY-NOTICES"):
            copies = [content for path, content in released_files().items() if path.match(name)]
            self.assertEqual((len(copies), len(set(copies))), (2, 1), name)

    def test_no_symbol_needs_a_glibc_above_2_28(self):
        binaries = [path for path, content in released_files().items() if content[:4] == b"\x7fELF"]
        self.assertEqual(len(binaries), 5)
        for path in binaries:
            listing = run("objdump", "--dynamic-syms", "--private-headers", path).stdout
            minors = set(re.findall(r"GLIBC_(?:2\.)?(\w+)", listing))
            self.assertLessEqual(max(map(int, minors)), 28, path)
            self.assertNotRegex(listing, "RPATH|RUNPATH")

    def test_no_file_names_a_folder_of_this_machine(self):
        cargo_home = os.environ.get("CARGO_HOME", Path.home() / ".cargo")
        folders = (TOP, f"{SOURCE}/src", CACHE, cargo_home, Path.home() / ".rustup")
        self.assertEqual([(path, folder) for path, content in released_files().items()
                          for folder in folders if os.fsencode(folder) in content], [])

    def test_the_library_is_linked_as_that_of_a_normal_build(self):
        def traits(library):
            exports = run("nm", "-D", "--defined-only", library).stdout
            dynamic = run("readelf", "--wide", "--dynamic", "--relocs", library).stdout
            return (sorted(re.findall(r"(?m) (\w \S+)$", exports)),
                    sorted(re.findall(r"\((?:SONAME|FLAGS|FLAGS_1)\).*|libgcc_s\S+", dynamic)),
                    dynamic.count("IRELATIVE"))

        self.assertEqual(traits(PREFIX / "lib/libncgds.so.0"), traits(LIBRARY))

    def test_cancelled_threads_unwind_through_the_library(self):
        library = PREFIX / "lib/libncgds.so.0"
        run("thread_endings", LD_PRELOAD=library, NCGDS_TEST_LIBRARY=library)


class OnGlibc228(ReadsBack, TestCase):
    """With the loader and the libraries of glibc 2.28, netCDF 4.7.4 and Python 3.8."""

    glibc = CACHE / f"sysroot/{ARCH}-conda-linux-gnu/sysroot/lib64"
    stack = CACHE / "conda-4.7.4"

    def setUp(self):
        super().setUp()
        shutil.copytree(PREFIX, "prefix", symlinks=True)
        self.loader = self.glibc / "ld-2.28.so"
        # The command finds its library and starts itself by /proc/self/exe, so it cannot be an
        # argument of the loader.
        run("patchelf", "--set-interpreter", self.loader, "prefix/bin/ncgds")

    def run_old(self, *command, **env):
        return run(*command, LD_LIBRARY_PATH=f"{self.glibc}:{self.stack}/lib", **env)

    def test_the_wheel_writes_and_the_archive_copies(self):
        python = self.loader, self.stack / "bin/python"
        version = self.run_old(*python, "-c", "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))")
        self.assertEqual(version.stdout, "glibc 2.28\n")
        self.run_old(*python, MAIN_JOB, "out.nc", PYTHONPATH=TOP / "wheel")
        self.assertCarried("written", JOB_BYTES, "out.nc", "/ta")
        self.run_old("prefix/bin/ncgds", "run", self.loader, self.stack / "bin/nccopy",
                     "out.nc", "copy.nc")
        self.assertCarried("read", JOB_BYTES, "out.nc", "/ta")
        self.assertCarried("written", JOB_BYTES, "copy.nc", "/ta")
        self.assertStockReadsTheMainJob("copy.nc")

    def test_the_doctor_is_content(self):
        self.assertIn("4.7.4", self.run_old("prefix/bin/ncgds", "doctor").stdout)


unittest.main(argv=sys.argv[:1])

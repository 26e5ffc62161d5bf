"""From a git URL to an installed prefix, an archive and a .deb, each used with the checkout gone.

The arguments are the build type and cargo's output folder for it.
"""

import json
import os
import re
import shutil
import sys
import unittest
from pathlib import Path

from support import LIBRARY, SOURCE, TestCase, run, run_sample, sample

BUILD_TYPE, CARGO_OUTPUT = sys.argv[1], Path(sys.argv[2])
TOP = Path.cwd()
SIMULATOR = LIBRARY.parents[1] / "simgpu" / "run"
# Asks a plugin for its driver, as HDF5 does, and prints the shims that are then loaded.
ASK_THE_PLUGIN = """
import ctypes, sys
plugin = ctypes.CDLL(sys.argv[1])
plugin.H5PLget_plugin_info.restype = ctypes.c_void_p
assert plugin.H5PLget_plugin_type() == 2 and plugin.H5PLget_plugin_info()
maps = [line for line in open("/proc/self/maps") if "libncgds.so.0" in line]
print(*{line.split(None, 5)[5] for line in maps}, end="")
"""


def clone():
    """The working tree, committed or not, by way of a repository of its own."""
    git = ["git", "--git-dir", TOP / "origin.git", "--work-tree", SOURCE,
           "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    run("git", "init", "--bare", "origin.git")
    Path("origin.git/info").mkdir(exist_ok=True)
    if LIBRARY.parents[1].is_relative_to(SOURCE):
        Path("origin.git/info/exclude").write_text(f"/{LIBRARY.parents[1].relative_to(SOURCE)}\n")
    run(*git, "add", "--all")
    run(*git, "commit", "--no-verify", "--message", "The working tree")
    run("git", "clone", (TOP / "origin.git").as_uri(), "checkout")


def spare_cargo_its_work():
    """With the same times on the sources and a copy of the outputs, nothing is compiled again."""
    for name in run("git", "ls-files", "-z", cwd="checkout").stdout.split("\0")[:-1]:
        shutil.copystat(SOURCE / name, Path("checkout", name), follow_symlinks=False)
    shutil.copytree(CARGO_OUTPUT, Path("checkout/target", CARGO_OUTPUT.name), symlinks=True,
                    ignore=shutil.ignore_patterns("incremental", "*.o"))


def link_the_plugin_to_the_shim(libdir):
    """Makes a build tree or a prefix look as release 0.1.0 left it."""
    plugin = Path(libdir, "ncgds/plugin/libncgds.so")
    plugin.parent.mkdir(parents=True, exist_ok=True)
    plugin.unlink(missing_ok=True)
    plugin.symlink_to("../../libncgds.so.0")


def setUpModule():
    os.environ.pop("CARGO_TARGET_DIR", None)
    clone()
    spare_cargo_its_work()
    link_the_plugin_to_the_shim("checkout/build/lib")
    run_sample("install.md", "cmake --install", cwd="checkout", PREFIX=TOP / "first",
               CMAKE_BUILD_TYPE=BUILD_TYPE)
    shutil.copytree("first", "upgraded", symlinks=True)
    (shim,) = Path("upgraded").rglob("libncgds.so.0")
    link_the_plugin_to_the_shim(shim.parent)
    # CMake goes by a file's time, and through the link it would see the shim's.
    built = Path("checkout/build/lib")
    time = (built / "libncgds.so.0").stat().st_mtime_ns
    os.utime(built / "ncgds/plugin/libncgds.so", ns=(time, time))
    run("cmake", "--install", "checkout/build", "--prefix", TOP / "upgraded")
    run_sample("install.md", "cpack", cwd="checkout")
    (archive,) = Path("checkout/build").glob("ncgds-*.tar.gz")
    (deb,) = Path("checkout/build").glob("ncgds_*.deb")
    os.rename("first", "moved")
    os.mkdir("archive")
    run("tar", "-xf", archive, "-C", "archive", "--strip-components=1")
    run("dpkg-deb", "--raw-extract", deb, "deb")
    shutil.rmtree("checkout")
    shutil.rmtree("origin.git")


class Installed:
    """What must hold for each way of installing."""

    def setUp(self):
        super().setUp()
        (self.libdir,) = [path.parent for path in self.prefix.rglob("libncgds.so.0")]
        for name in ("device_memory.f90", "halo.f90", "check.h"):
            shutil.copy(SOURCE / "examples" / name, name)
        shutil.copy(SOURCE / "examples" / "device_copy.c", "model.c")

    def run_the_main_job(self, folder):
        """Fortran writes from device memory, and C copies that file through device memory."""
        for program in ("model", "halo"):
            listed = run("ldd", folder / program).stdout
            loaded = re.findall(r"=> (\S*lib(?:ncgds|netcdf)\.so)", listed)
            self.assertEqual(Path(loaded[0]).resolve().parent, self.libdir)
            self.assertEqual(len(loaded), 2)
        run(SIMULATOR, folder / "halo")
        self.assertCarried("written", 3 * 128 * 96 * 8 * 4, "halo.nc", "/ta", on_device=True)
        run(SIMULATOR, folder / "model", "halo.nc", "copy.nc")
        self.assertCarried("written", 3 * 128 * 96 * 8 * 4, "copy.nc", "/ta", on_device=True)
        run("same_files", "--values", "halo.nc", "copy.nc")

    def test_pkg_config(self):
        run_sample("install.md", "pkg-config --cflags", PKG_CONFIG_PATH=self.libdir / "pkgconfig")
        self.run_the_main_job(Path.cwd())

    def test_find_package(self):
        Path("CMakeLists.txt").write_text(sample("install.md", "find_package"))
        run("cmake", "-S", ".", "-B", "build", CMAKE_PREFIX_PATH=self.prefix,
            LDFLAGS="-Wl,--as-needed")
        run("cmake", "--build", "build")
        self.run_the_main_job(Path.cwd() / "build")

    def test_the_command_uses_its_own_library(self):
        found = json.loads(run(self.prefix / "bin/ncgds", "doctor", "--json").stdout)
        self.assertEqual(found["library"], str(self.libdir / "libncgds.so.0"))

    def test_the_plugin_folder_leads_to_the_library(self):
        folder = run("pkg-config", "--variable=plugindir", "ncgds",
                     PKG_CONFIG_PATH=self.libdir / "pkgconfig").stdout.strip()
        (plugin,) = Path(folder).iterdir()
        self.assertEqual(plugin.resolve(), self.libdir / "ncgds/plugin/libncgds.so")
        provider = run(sys.executable, "-c", ASK_THE_PLUGIN, plugin).stdout
        self.assertEqual(provider, f"{self.libdir / 'libncgds.so.0'}\n")


class Packaged(Installed):
    def test_it_has_the_notices_of_what_is_linked_in(self):
        notices = (self.prefix / "share/doc/ncgds/THIRD-PARTY-NOTICES").read_text()
        for owner in ("Eric Biggers", "Meta Platforms", "Rust standard"):
            self.assertTrue(owner in notices, owner)


class MovedPrefix(Installed, TestCase):
    prefix = TOP / "moved"

    def test_the_link_order_survives_netcdf_fortran_and_as_needed(self):
        """This program calls nothing of the shim itself, and names netCDF first."""
        run("sh", "-c", f"gfortran -Wl,--as-needed {SOURCE}/c_tests/fortran/modern_style.f90 "
            "$(pkg-config --cflags --libs netcdf netcdf-fortran ncgds-fortran)",
            PKG_CONFIG_PATH=self.libdir / "pkgconfig")
        run("./a.out", "out.nc", NCGDS_VFD="gds")
        self.assertCarried("written", 6 * 80000)

    def test_the_manuals_fortran_compiles(self):
        Path("output.f90").write_text(sample("fortran.md", "host_data"))
        run_sample("fortran.md", "fortrandir", PKG_CONFIG_PATH=self.libdir / "pkgconfig",
                   FC="gfortran -fopenacc")
        self.assertTrue(Path("output.o").exists())


class UpgradedPrefix(Installed, TestCase):
    prefix = TOP / "upgraded"


class Archive(Packaged, TestCase):
    prefix = TOP / "archive"


class Deb(Packaged, TestCase):
    prefix = TOP / "deb/usr"

    def test_it_depends_on_no_netcdf_and_no_fortran(self):
        (depends,) = re.findall("(?m)^Depends: (.*)", (TOP / "deb/DEBIAN/control").read_text())
        self.assertEqual(re.sub(r" \(.*?\)", "", depends), "libc6, libgcc-s1")


unittest.main(argv=sys.argv[:1])

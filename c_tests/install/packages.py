"""From a git URL to an installed prefix, an archive and a .deb, each used with the checkout gone.

The arguments are the build type and cargo's output folder for it.
"""

import os
import re
import shutil
import sys
import unittest
from pathlib import Path

import checkout
from prefix_checks import Installed, Packaged
from support import SOURCE, TestCase, run, run_sample, sample

BUILD_TYPE, CARGO_OUTPUT = sys.argv[1], Path(sys.argv[2])
TOP = Path.cwd()


def link_the_plugin_to_the_shim(libdir):
    """Makes a build tree or a prefix look as release 0.1.0 left it."""
    plugin = Path(libdir, "ncgds/plugin/libncgds.so")
    plugin.parent.mkdir(parents=True, exist_ok=True)
    plugin.unlink(missing_ok=True)
    plugin.symlink_to("../../libncgds.so.0")


def setUpModule():
    checkout.clone()
    checkout.spare_cargo_its_work(CARGO_OUTPUT)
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
    run_sample("dev/packaging.md", "cpack", cwd="checkout")
    (archive,) = Path("checkout/build").glob("ncgds-*.tar.gz")
    (deb,) = Path("checkout/build").glob("ncgds_*.deb")
    os.rename("first", "moved")
    os.mkdir("archive")
    run("tar", "-xf", archive, "-C", "archive", "--strip-components=1")
    run("dpkg-deb", "--raw-extract", deb, "deb")
    checkout.remove()


class MovedPrefix(Installed, TestCase):
    prefix = TOP / "moved"

    def test_the_link_order_survives_netcdf_fortran_and_as_needed(self):
        """This program calls nothing of the shim itself, and names netCDF first."""
        run("sh", "-c", f"gfortran -Wl,--as-needed {SOURCE}/c_tests/fortran/modern_style.f90 "
            "$(pkg-config --cflags --libs netcdf netcdf-fortran ncgds-fortran)",
            PKG_CONFIG_PATH=self.libdir / "pkgconfig")
        run("./a.out", "out.nc", NCGDS_VFD="gds")
        self.assertCarried("written", 6 * 80000)

    def test_the_manuals_fortran(self):
        """With no GPU, OpenACC gives the host's address."""
        Path("output.f90").write_text(sample("fortran.md", "host_data"))
        run_sample("fortran.md", "fortrandir", PKG_CONFIG_PATH=self.libdir / "pkgconfig",
                   FC="gfortran -fopenacc")
        run("sh", "-c", f"gfortran -fopenacc {SOURCE}/c_tests/install/openacc_model.f90 output.o "
            "netcdf_gds.o -I$(nf-config --includedir) "
            "$(pkg-config --libs ncgds-shim netcdf-fortran) -ldl",
            PKG_CONFIG_PATH=self.libdir / "pkgconfig")
        run("./a.out")
        self.assertCarried("written", 6 * 5 * 4 * 4, "out.nc", "/ta")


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

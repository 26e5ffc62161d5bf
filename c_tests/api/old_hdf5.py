"""An HDF5 that we do not support fails the create with one line, and spares other files."""

import unittest
from pathlib import Path

from support import LIBRARY, TestCase, run

# Enough of HDF5 1.8 to be taken for the library that libnetcdf calls.
OLD_HDF5 = """
int H5Eset_auto2(void) { return 0; }
int H5get_libversion(unsigned *a, unsigned *b, unsigned *c) { *a = 1, *b = 8, *c = 21; return 0; }
"""


class OldHdf5(TestCase):
    def ncgen(self, kind, vfd, status):
        Path("a.cdl").write_text("netcdf a { variables: int v; data: v = 7; }")
        Path("old.c").write_text(OLD_HDF5)
        run("cc", "-shared", "-fPIC", "old.c", "-o", "libold.so")
        preload = f"{LIBRARY} {Path('libold.so').resolve()}"
        return run("ncgen", "-k", kind, "-o", "a.nc", "a.cdl", status=status, NCGDS_VFD=vfd,
                   LD_PRELOAD=preload)

    def test_a_netcdf4_create_names_the_version_and_the_remedy(self):
        done = self.ncgen("nc4", "gds", None)
        self.assertNotEqual(done.returncode, 0)
        (line,) = [line for line in done.stderr.splitlines() if line.startswith("ncgds:")]
        self.assertRegex(line, r"HDF5 1\.8\.21 is not supported.*NCGDS_VFD=off")
        self.assertFalse(Path("a.nc").exists())

    def test_a_classic_file_and_the_remedy_still_work(self):
        for kind, vfd in ("classic", "gds"), ("nc4", "off"):
            self.ncgen(kind, vfd, 0)
            self.assertIn("v = 7", run("ncdump", "a.nc").stdout)


unittest.main()

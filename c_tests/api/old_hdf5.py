"""A libnetcdf that we cannot hook keeps its files, with a note. Only the flag makes that an error."""

import re
import shutil
import unittest
from pathlib import Path

from support import LIBRARY, TestCase, report, reported, run

NC_NETCDF4, NC_HDF5GDS, NC_ENOTBUILT = 0x1000, 0x800000, -128

# Enough of HDF5 1.8 to be taken for the library that libnetcdf calls.
OLD_HDF5 = """
#define _GNU_SOURCE
#include <dlfcn.h>
int H5Eset_auto2(long stack, void *print, void *data)
{
    return ((int (*)(long, void *, void *))dlsym(RTLD_NEXT, "H5Eset_auto2"))(stack, print, data);
}
int H5get_libversion(unsigned *a, unsigned *b, unsigned *c) { *a = 1, *b = 8, *c = 21; return 0; }
"""

# To the shim, a libnetcdf with a static HDF5 inside is one from which dlsym finds no HDF5. This is
# a linker's audit module, since a dlsym of our own would change what RTLD_NEXT means.
HIDDEN_HDF5 = """
#define _GNU_SOURCE
#include <link.h>
#include <string.h>
unsigned la_version(unsigned version) { return version; }
unsigned la_objopen(struct link_map *object, Lmid_t space, uintptr_t *cookie)
{
    return strstr(object->l_name, "libncgds") ? LA_FLG_BINDFROM : 0;
}
uintptr_t la_symbind64(Elf64_Sym *symbol, unsigned index, uintptr_t *from, uintptr_t *to,
                       unsigned *flags, const char *name)
{
    return strncmp(name, "H5", 2) == 0 ? 0 : symbol->st_value;
}
"""

# `program create|open MODE` writes or reads one value, and prints the status and the value.
PROGRAM = """
#include <netcdf.h>
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv)
{
    int create = argv[1][0] == 'c', mode = atoi(argv[2]), value = create ? 7 : 0, ncid, varid;
    int status = create ? nc_create("a.nc", mode, &ncid) : nc_open("a.nc", mode, &ncid);
    if (!status && create)
        status = nc_def_var(ncid, "v", NC_INT, 0, NULL, &varid) || nc_enddef(ncid);
    if (!status)
        status = create ? nc_put_var_int(ncid, 0, &value) : nc_get_var_int(ncid, 0, &value);
    if (!status)
        status = nc_close(ncid);
    printf("%d %d", status, status ? 0 : value);
    return 0;
}
"""
STOCK = re.search(r"libnetcdf\S* => (\S+)", run("ldd", shutil.which("same_files")).stdout)[1]


class Unhookable:
    def setUp(self):
        super().setUp()
        Path("mock.c").write_text(self.source)
        run("cc", "-shared", "-fPIC", "mock.c", "-o", "libmock.so")
        self.mock = Path("libmock.so").resolve()
        Path("program.c").write_text(PROGRAM)
        run("cc", "program.c", STOCK)

    def call(self, how, mode, vfd, status=0):
        """Gives stderr."""
        done = run("./a.out", how, mode, NCGDS_VFD=vfd, **self.environment())
        self.assertEqual(done.stdout, f"{status} {0 if status else 7}", done.stderr)
        return done.stderr

    def assertForwarded(self, direction):
        (line,) = report()
        self.assertEqual(line["driver"], "stock")
        self.assertEqual(reported(direction)["stock"], 4)
        self.assertRegex(" ".join(line["variables"][0]["notes"]), self.cause)

    def assertRefused(self, stderr):
        self.assertOneLine(stderr, "NCGDS_VFD=off")
        self.assertRegex(stderr, self.cause)

    def test_an_opted_in_create_is_forwarded(self):
        self.assertEqual(self.call("create", NC_NETCDF4, "gds"), "")
        self.assertForwarded("written")
        self.assertIn("v = 7", run("ncdump", "a.nc").stdout)

    def test_an_opted_in_open_is_forwarded(self):
        run("./a.out", "create", NC_NETCDF4)
        self.assertEqual(self.call("open", 0, "gds"), "")
        self.assertForwarded("read")

    def test_a_create_with_the_flag_fails_and_makes_no_file(self):
        for vfd in None, "gds":
            self.assertRefused(self.call("create", NC_NETCDF4 | NC_HDF5GDS, vfd, NC_ENOTBUILT))
            self.assertFalse(Path("a.nc").exists())

    def test_an_open_with_the_flag_fails(self):
        run("./a.out", "create", NC_NETCDF4)
        for vfd in None, "gds":
            self.assertRefused(self.call("open", NC_HDF5GDS, vfd, NC_ENOTBUILT))

    def test_a_classic_file_needs_no_hooks(self):
        self.assertEqual(self.call("create", 0, "gds"), "")
        self.assertEqual(self.call("open", NC_HDF5GDS, "gds"), "")

    def test_the_remedy_works(self):
        self.assertEqual(self.call("create", NC_NETCDF4 | NC_HDF5GDS, "off"), "")
        self.assertIn("v = 7", run("ncdump", "a.nc").stdout)


class OldHdf5(Unhookable, TestCase):
    source = OLD_HDF5
    cause = r"HDF5 1\.8\.21 is not supported"

    def environment(self):
        return {"LD_PRELOAD": f"{LIBRARY} {self.mock}"}


class HiddenHdf5(Unhookable, TestCase):
    source = HIDDEN_HDF5
    cause = "shared HDF5"

    def environment(self):
        return {"LD_PRELOAD": LIBRARY, "LD_AUDIT": self.mock}


unittest.main()

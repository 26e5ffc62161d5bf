"""When the shim has to load a libnetcdf, or to guess among several, it says so in one line."""

import re
import shutil
import unittest
from pathlib import Path

from support import LIBRARY, TestCase, run

STOCK = re.search(r"libnetcdf\S* => (\S+)", run("ldd", shutil.which("same_files")).stdout)[1]

# It loads its arguments privately, as Python does, and calls only functions that the shim has.
PROGRAM = """
#include <dlfcn.h>
int nc_create(const char *, int, int *);
int nc_close(int);
int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        if (!dlopen(argv[i], RTLD_NOW | RTLD_LOCAL))
            return 2;
    for (int ncid, i = 0; i < 2; i++)
        if (nc_create("a.nc", 0, &ncid) || nc_close(ncid))
            return 1;
    return 0;
}
"""


def copy_of_stock(name):
    return Path(shutil.copy(STOCK, name)).resolve()


class WhichLibnetcdf(TestCase):
    def stderr(self, *loaded, linking=(), **env):
        Path("program.c").write_text(PROGRAM)
        run("cc", "program.c", f"-Wl,-rpath,{LIBRARY.parent}", "-Wl,--as-needed", *linking,
            LIBRARY, STOCK, "-ldl")
        return run("./a.out", *loaded, **env).stderr

    def test_one_that_the_linker_dropped_is_loaded_with_its_path_and_the_remedy(self):
        found = copy_of_stock("libnetcdf.so")
        self.assertOneLine(self.stderr(LD_LIBRARY_PATH=found.parent), found, "--no-as-needed")

    def test_the_remedy_works(self):
        self.assertEqual(self.stderr(linking=["-Wl,--no-as-needed"]), "")

    def test_the_programs_only_copy_is_used_whatever_its_name(self):
        for name in "libnetcdf-private.so", "libdata.so":
            with self.subTest(name):
                copy_of_stock(name)
                # The loader names each file that it loads. The folder's name has "netcdf" in it.
                log = self.stderr(f"./{name}", LD_DEBUG="files")
                self.assertNotIn("ncgds: ", log)
                self.assertNotIn("file=libnetcdf.so", log)

    def test_a_guess_between_two_copies_names_the_one_chosen(self):
        first, second = copy_of_stock("libnetcdf-1.so"), copy_of_stock("libnetcdf-2.so")
        self.assertOneLine(self.stderr(first, second), "several copies", first)


unittest.main()

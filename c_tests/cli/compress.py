"""ncgds run --compress, with netCDF's own tools as the program."""

import os
import re
import unittest
from pathlib import Path

from support import TestCase, run

VALUES = 4 * 100 * 100
INPUT = """netcdf in {
dimensions: time = unlimited; y = 100; x = 100;
variables: float t(time, y, x);
data: t = VALUES;
}""".replace("VALUES", ", ".join(str(250 + i % 97) for i in range(VALUES)))


def kind(path):
    return run("ncdump", "-k", path).stdout.strip()


def filters(path):
    header = run("ncdump", "-hs", path).stdout
    return dict(re.findall(r't:_(Shuffle|DeflateLevel) = "?(\w+)', header))


def copy(patterns, target, **env):
    return run("ncgds", "run", "--compress", patterns, "nccopy", "in.nc", target, **env)


class Compress(TestCase):
    def setUp(self):
        super().setUp()
        Path("in.cdl").write_text(INPUT)
        run("ncgen", "-k", "64-bit offset", "-o", "in.nc", "in.cdl")

    def assertCompressed(self, path, level):
        self.assertEqual(kind(path), "netCDF-4 classic model")
        self.assertEqual(filters(path), {"Shuffle": "true", "DeflateLevel": str(level)})
        self.assertEqual(run("ncdump", "-n", "in", path).stdout, run("ncdump", "in.nc").stdout)

    def test_a_new_classic_file_becomes_compressed_netcdf4(self):
        before = Path("in.nc").read_bytes()
        self.assertEqual(copy("*.nc", "out.nc").stderr, "")
        self.assertCompressed("out.nc", 1)
        self.assertCarried("written", 4 * VALUES, "out.nc")
        self.assertLess(os.path.getsize("out.nc"), len(before) / 2)
        self.assertEqual(Path("in.nc").read_bytes(), before)

    def test_each_file_gets_the_first_pattern_that_names_it(self):
        for target in ("history.nc", "other.nc", "restart"):
            copy("hist* = ZLIB:4, *.nc", target, NCGDS_COMPRESS="restart")
        self.assertCompressed("history.nc", 4)
        self.assertCompressed("other.nc", 1)
        self.assertEqual(Path("restart").read_bytes(), Path("in.nc").read_bytes())

    def test_a_folder_names_a_new_file_that_is_reached_through_a_link(self):
        os.makedirs("run/day")
        os.symlink("run/day", "today")
        copy(os.path.abspath("run") + "/o*.nc", "today/../out.nc")
        self.assertCompressed("run/out.nc", 1)

    def test_off_still_wins(self):
        copy("*", "out.nc", NCGDS_VFD="off")
        self.assertEqual(Path("out.nc").read_bytes(), Path("in.nc").read_bytes())


unittest.main()

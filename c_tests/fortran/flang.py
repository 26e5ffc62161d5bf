"""The module netcdf_gds under a second compiler: layouts.f90 from flang, and from the build's."""

import re
import unittest
from itertools import product
from pathlib import Path

from support import SOURCE, TestCase, reported, run

FLANG_LAYOUTS = Path.cwd() / "flang_layouts"
# The distance in elements between neighbours along each dimension of the program's arrays.
STEPS = [1] + [5 * 4**k for k in range(6)]


def setUpModule():
    run("flang-new-19", SOURCE / "fortran/netcdf_gds.f90", SOURCE / "examples/device_memory.f90",
        SOURCE / "c_tests/fortran/layouts.f90", "-o", FLANG_LAYOUTS, "-lnetcdf", "-ldl")


class Flang(TestCase):
    def setUp(self):
        super().setUp()
        run("layouts", "stock.nc", NCGDS_TEST_MEMORY="host")

    def test_the_file_holds_the_sections_in_their_order(self):
        """The program itself sees only what comes back from its own file."""
        for name, subscripts in (
                ("int_2d_stepped", [(1, 3, 5), (1, 4)]),
                ("float_4d_interior", [(2, 3, 4), (2, 3), (2, 3), (2, 3)]),
                ("byte_7d_reversed", [(5, 4, 3, 2), (1, 2), (4, 2), (2,), (3, 2), (1, 4), (4, 3)])):
            offsets = [[(i - 1) * step for i in along] for along, step in zip(subscripts, STEPS)]
            data = run("ncdump", "-v", name, "stock.nc").stdout.split("data:")[1].split("=")[1]
            self.assertEqual([int(number) for number in re.findall(r"-?\d+", data)],
                             [(1 + sum(parts)) % 127 for parts in product(*reversed(offsets))])

    def test_host_arrays_without_ncgds(self):
        printed = run(FLANG_LAYOUTS, "flang.nc", NCGDS_TEST_MEMORY="host").stdout
        run("same_files", "stock.nc", "flang.nc")
        self.assertEqual(printed.split(), ["-128"] * 3)  # NC_ENOTBUILT

    def test_device_arrays_with_both_compilers(self):
        for program in ("layouts", FLANG_LAYOUTS):
            with self.subTest(program=program):
                Path("report.jsonl").unlink(missing_ok=True)
                printed = run("ncgds", "run", program, "ours.nc").stdout
                run("same_files", "stock.nc", "ours.nc")
                self.assertEqual(printed.split(), ["0"] * 3)
                for direction in ("written", "read"):
                    self.assertCarried(direction, 5 * 4 * 4 * 8, variable="/double_3d_whole")
                    self.assertCarried(direction, 3 * 2**6 * 2, variable="/short_7d_interior")
                    self.assertEqual(reported(direction)["host"], 0)


unittest.main()

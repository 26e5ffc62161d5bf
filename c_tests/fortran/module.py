"""The module netcdf_gds, on host and device arrays."""

import re
import unittest
from pathlib import Path

from support import LIBRARY, ON_DEVICE, TestCase, reported, run


class Module(TestCase):
    def test_sections_give_the_file_that_stock_gives(self):
        run("sections", "stock.nc", NCGDS_TEST_MEMORY="host")
        run("ncgds", "run", "sections", "ours.nc")
        run("same_files", "stock.nc", "ours.nc")
        self.assertCarried("written", 4 * 3 * 4 * 4, variable="/interior")

    def test_the_halo_example_writes_only_interiors(self):
        printed = run("halo-linked").stdout
        on_device = "No GPU" not in printed
        self.assertTrue(on_device or not ON_DEVICE)
        self.assertCarried("written", 3 * 128 * 96 * 8 * 4, variable="/ta", on_device=on_device)
        self.assertCarried("written", 3 * 128 * 96 * 4, variable="/cloud", on_device=on_device)
        if ON_DEVICE:
            self.assertEqual(reported("written", variable="/cloud")["staged"], 0)

        def stored(name):
            data = run("ncdump", "-p", "9", "-v", name, "halo.nc").stdout.split("data:")[1]
            return [float(number) for number in re.findall(r"-?[\d.]+", data)]

        steps, levels, rows, columns = (range(1, n + 1) for n in (3, 8, 96, 128))
        self.assertTrue(stored("cloud") == [
            1000000 * step + 1000 * j + i for step in steps for j in rows for i in columns])
        self.assertTrue(stored("ta") == [
            280 + step - 6 * k + (i + 2 * j) / 16
            for step in steps for k in levels for j in rows for i in columns])

    def test_a_wait_completes_a_close_in_the_background(self):
        printed = run("waits", NCGDS_BACKGROUND="*").stdout
        self.assertEqual(int(printed), Path("waits.nc").stat().st_size)
        self.assertCarried("written", 4000000, on_device=False)

    def test_the_shim_needs_no_fortran_runtime(self):
        needed = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", LIBRARY).stdout)
        self.assertIn("libc.so.6", needed)
        self.assertFalse([name for name in needed if "fortran" in name or "quadmath" in name])


unittest.main()

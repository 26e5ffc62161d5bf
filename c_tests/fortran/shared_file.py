"""examples/shared_file.f90 on four ranks. The argument is the MPI launcher."""

import re
import sys
import unittest

from support import ON_DEVICE, TestCase, report, reported, run

MPIEXEC = sys.argv.pop()


class SharedFile(TestCase):
    def test_four_tiles_make_one_compressed_file(self):
        on_device = "No GPU" not in run(MPIEXEC, "-n", 4, "example_shared_file-linked").stdout
        self.assertTrue(on_device or not ON_DEVICE)
        self.assertEqual(sorted((line["driver"], line["rank"]) for line in report()),
                         [("parallel", rank) for rank in range(4)])
        size = 3 * 8 * 96 * 128 * 4
        self.assertCarried("written", size, variable="/ta", on_device=on_device)
        if ON_DEVICE:
            self.assertEqual(reported("written", variable="/ta")["cufile"], size)

        header, data = run("ncdump", "-s", "-p", "9", "shared_file.nc").stdout.split("data:")
        self.assertIn("ta:_DeflateLevel = 1", header)
        steps, levels, rows, columns = (range(1, n + 1) for n in (3, 8, 96, 128))
        self.assertTrue([float(number) for number in re.findall(r"-?[\d.]+", data)] == [
            280 + step - 6 * k + (i + 2 * j) / 16
            for step in steps for k in levels for j in rows for i in columns])


unittest.main()

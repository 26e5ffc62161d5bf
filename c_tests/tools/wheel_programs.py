"""The netCDF4 wheel, with its private libnetcdf and HDF5, under `ncgds run`.

The arguments are the Python that has the wheel, and modules linked to other libnetcdfs.
"""

import os
import sys
import unittest
from pathlib import Path

from support import TestCase, reported, run

PYTHON, *MODULES = sys.argv[1:]
JOBS = Path(__file__).with_name("wheel_jobs.py")
RECORD = 90 * 120 * 4


class Wheel(TestCase):
    def same_result(self, *job, records=6):
        Path("report.jsonl").unlink(missing_ok=True)
        stock = run(PYTHON, JOBS, *job)
        os.replace("out.nc", "stock.nc")
        self.assertEqual(run("ncgds", "run", PYTHON, JOBS, *job).stderr, stock.stderr)
        run("same_files", "stock.nc", "out.nc")
        self.assertCarried("written", records * RECORD, "out.nc", "/v")

    def test_netcdf4_alone(self):
        self.same_result("plain")
        self.assertCarried("read", 6 * RECORD)

    def test_xarray_with_dask(self):
        self.same_result("xarray_with_dask", records=12)
        self.assertCarried("read", 12 * RECORD, "part", "/v")

    def test_h5py_imported_before_or_after(self):
        self.same_result("with_h5py", "h5py", "netCDF4")
        self.same_result("with_h5py", "netCDF4", "h5py")

    def test_a_second_libnetcdf_loaded_before_or_after(self):
        self.assertTrue(MODULES)
        for module in MODULES:
            for first in ("wheel", "module"):
                with self.subTest(module=module, first=first):
                    self.same_result("two_libraries", module, first)
                    self.assertCarried("written", 4 * 65536, "other.nc")

    def test_workers_started_while_files_are_open(self):
        for method in ("fork", "spawn"):
            with self.subTest(method=method):
                self.same_result("workers", method)
                self.assertEqual(reported("written", "worker")["host"], 4 * 6 * RECORD)

    def test_a_file_left_open_at_exit(self):
        self.same_result("never_closed", records=5)


unittest.main(argv=sys.argv[:1])

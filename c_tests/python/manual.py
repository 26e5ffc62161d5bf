"""Every sample of docs/python.md, and the README's Python, runs, and does what the page says."""

import os
import sys
import unittest
from pathlib import Path

from support import TestCase, reported, run, sample

HERE = Path(__file__).parent
RECORD = 180 * 360 * 4


def run_script(text):
    Path("sample.py").write_text(text)
    folders = (HERE / "stand_ins", HERE, os.environ["PYTHONPATH"])
    run(sys.executable, "sample.py", PYTHONPATH=":".join(map(str, folders)))


def total_by_stock(path):
    script = f"import netCDF4; print(netCDF4.Dataset({path!r})['ta'][:].sum(dtype='f8'))"
    return float(run(sys.executable, "-c", script).stdout)


class Manual(TestCase):
    def test_xarray(self):
        for script in (sample("python.md", "to_netcdf"), sample("../README.md", "to_netcdf")):
            self.setUp()
            run_script(script)
            self.assertCarried("written", 12 * RECORD, on_device=False)
            self.assertEqual(total_by_stock("ta.nc"), 280 * 12 * 180 * 360)

    def test_running_dask_workers(self):
        run_script(sample("python.md", "client.run") + "        import enable_jobs\n"
                   "        client.submit(enable_jobs.write).result()\n")
        self.assertCarried("written", 4 * 60 * 80 * 4, on_device=False)

    def test_gpu_arrays(self):
        run_script(sample("python.md", "import cupy"))
        self.assertEqual(reported("written")["cufile"], RECORD)
        self.assertCarried("read", RECORD)
        self.assertEqual(total_by_stock("gpu.nc"), 180 * 360)


unittest.main()

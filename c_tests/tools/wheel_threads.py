"""Threads that use the netCDF4 wheel with no lock, and the sample of docs/threads.md.

The argument is the Python that has the wheel.
"""

import os
import sys
import unittest
from pathlib import Path

from support import TestCase, run, run_sample, sample

PYTHON = Path(sys.argv[1])
JOBS = Path(__file__).with_name("thread_jobs.py")
THREADS, ROUNDS, RECORD = 4, 200, 20 * 30 * 4


class Threads(TestCase):
    def test_each_thread_writes_its_own_files(self):
        run("ncgds", "run", PYTHON, JOBS, "own_files")
        run(PYTHON, JOBS, "check_own_files")
        for direction in ("written", "read"):
            self.assertCarried(direction, THREADS * ROUNDS * 2 * RECORD, variable="/v")

    def test_threads_open_read_and_close_one_file(self):
        run(PYTHON, JOBS, "write_shared_file")
        run("ncgds", "run", PYTHON, JOBS, "read_shared_file")
        self.assertCarried("read", THREADS * ROUNDS * 2 * RECORD, variable="/v")

    def test_the_manuals_sample_reads_without_xarrays_lock(self):
        run(PYTHON, JOBS, "write_months")
        Path("mean.py").write_text(sample("threads.md", "import xarray"))
        run_sample("threads.md", "ncgds run python mean.py", DASK_NUM_WORKERS=THREADS,
                   PATH=f"{PYTHON.parent}:{os.environ['PATH']}")
        run(PYTHON, JOBS, "check_mean")
        self.assertCarried("read", 360 * RECORD, "ta_", "/ta")
        # This would hang if xarray took its lock in spite of `lock=False`.
        run("timeout", 60, "ncgds", "run", PYTHON, JOBS, "read_while_xarrays_lock_is_held")


unittest.main(argv=sys.argv[:1])

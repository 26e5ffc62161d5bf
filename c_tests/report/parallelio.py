"""The remedies for a model that writes through ParallelIO. The argument is the MPI launcher."""

import os
import re
import sys
import unittest
from pathlib import Path

from chores import summaries
from support import TestCase, reported, run, sample

RANKS = [sys.argv.pop(), "-n", 2]
VALUES = 2 * 16 * 64 * 96 * 4


def remedies(*words):
    Path("report.jsonl").unlink(missing_ok=True)
    run(*RANKS, "ncgds", "run", "history", *words)
    (rows,) = summaries(run("ncgds", "report", "report.jsonl").stdout)
    return rows["remedies"]


class ParallelIo(TestCase):
    def test_chunks_that_take_many_puts(self):
        (remedy,) = remedies("netcdf4", "default")
        self.assertRegex(remedy, "^could save .* stored again and again; .*one level")
        os.rename("out.nc", "slow.nc")
        self.assertEqual(remedies("netcdf4", "levels"), [])
        run("same_files", "--values", "slow.nc", "out.nc")

    def test_the_manual_shows_that_summary(self):
        def without_figures(text):
            return re.sub(r"\d[\d.]*( [KM]iB)?", "", text)
        run(*RANKS, "ncgds", "run", "--threads", 1, "--report", "job.jsonl", "history", "netcdf4", "default")
        self.assertEqual(without_figures(run("ncgds", "report", "job.jsonl").stdout),
                         without_figures(sample("report.md", "ncgds: summary of")))

    def test_the_output_of_pnetcdf_with_or_without_other_files(self):
        run(*RANKS, "history", "pnetcdf", "default")
        os.rename("out.nc", "stock.nc")
        for grid in ([], ["stock.nc"]):
            (remedy,) = remedies("pnetcdf", "default", *grid)
            self.assertRegex(remedy, "PnetCDF wrote this output.*netCDF-4")
            self.assertAlmostEqual(reported("written", "out.nc")["stock"], VALUES, delta=4096)
            run("cmp", "stock.nc", "out.nc")

    def test_pnetcdf_is_not_named_for_being_loaded(self):
        self.assertEqual(remedies("netcdf4", "levels"), [])
        self.assertNotIn("pnetcdf", Path("report.jsonl").read_text())

    def test_the_ranks_of_a_launcher_under_ncgds_have_one_summary(self):
        done = run("ncgds", "run", "--report", "summary", *RANKS, "history", "pnetcdf", "default")
        (rows,) = summaries(done.stderr)
        self.assertEqual(rows["processes"][0], "2")
        self.assertIn("PnetCDF", rows["remedies"][0])


unittest.main()

"""benchmarks/costs runs every row, at a tiny size. Nothing is asserted about its figures."""

import os
import re
import unittest
from pathlib import Path

from support import TestCase, reported, run

COSTS = ("ncgds", "run", "costs", "--tiny", "--repeats")


def rows(printed):
    return re.findall(r"(?m)^\| `([\w-]+)` \| .* \| [\d.]+ \| (?:yes|\*\*no\*\*) \|$", printed)


class Costs(TestCase):
    def setUp(self):
        super().setUp()
        values = ", ".join(str(270 + i * i % 97 / 8) for i in range(1000))
        Path("in.cdl").write_text(
            f"netcdf in {{ dimensions: x = 1000; variables: float t(x); data: t = {values}; }}")
        run("ncgen", "-o", "in.nc", "in.cdl")

    def test_every_row_runs_and_leaves_no_files(self):
        listed = re.findall(r"(?m)^  (\S+)", run("costs", status=2).stderr)
        done = run(*COSTS, 1, "in.nc", "t", NCGDS_REPORT=os.path.abspath("report.jsonl"))
        self.assertIn("nccopy", listed)
        self.assertEqual(rows(done.stdout), listed)
        self.assertEqual(sorted(os.listdir()), ["in.cdl", "in.nc", "report.jsonl"])
        self.assertCarriedTheBulk("written")
        self.assertGreater(reported("read")["host"], 0)

    def test_rows_are_selected_by_name(self):
        self.assertEqual(rows(run(*COSTS, 2, "in.nc", "t", "scalar").stdout), ["scalar"])
        self.assertIn("no row nothing", run(*COSTS, 2, "in.nc", "t", "nothing", status=2).stderr)


unittest.main()

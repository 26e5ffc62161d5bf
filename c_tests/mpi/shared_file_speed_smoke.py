"""benchmarks/shared_file_speed runs the rows of one chunk shape, at a tiny size.
Nothing is asserted about its figures."""

import os
import re
import sys
import unittest
from pathlib import Path

from support import TestCase, report, reported, run

LAUNCHER = ("--", sys.argv.pop(), "-n", 2)
SPEED = ("ncgds", "run", "shared_file_speed", "--tiny", "--chunks", "own", "--repeats", 1)
ROWS = [(f"{verb}, {codec}", "own") for codec in ("deflate 1", "uncompressed")
        for verb in ("Write", "Read")]


class SharedFileSpeed(TestCase):
    def test_the_rows_run_and_only_our_side_has_the_shim(self):
        values = ", ".join(str(270 + i * i % 97 / 8) for i in range(1000))
        Path("in.cdl").write_text(
            f"netcdf in {{ dimensions: x = 1000; variables: float t(x); data: t = {values}; }}")
        run("ncgen", "-o", "in.nc", "in.cdl")
        done = run(*SPEED, "in.nc", "t", *LAUNCHER, NCGDS_REPORT=os.path.abspath("report.jsonl"))

        self.assertEqual(re.findall(r"(?m)^\| ([^|]+) \| `(\w+)` \| [\d.]+ \|", done.stdout),
                         2 * ROWS)
        self.assertEqual(sorted(os.listdir()), ["in.cdl", "in.nc", "report.jsonl"])
        self.assertEqual(sum(line["driver"] == "parallel" for line in report()), 2 * 2 * len(ROWS))
        self.assertFalse(any(reported("written", "stock.nc").values()))
        self.assertGreater(reported("written", "ncgds.nc")["host"], 0)
        self.assertGreater(reported("read", "stock.nc")["host"], 0)

    def test_it_needs_a_launcher(self):
        self.assertIn("usage:", run(*SPEED, status=2).stderr)


unittest.main()

"""ncgds bench, at its tiny size: everything runs and agrees. No time is judged."""

import json
import os
import sys
import unittest
from pathlib import Path
from xml.etree import ElementTree

from support import ON_DEVICE, SOURCE, TestCase, run

SAMPLE = "netcdf sample { dimensions: x = 3; variables: float t(x); data: t = 1, 2, 3; }"


def bench(*words, status=0):
    env = {} if ON_DEVICE else {"CUDA_VISIBLE_DEVICES": ""}
    return run("ncgds", "bench", "--size", "tiny", "--repeats", 1, *words, status=status, **env)


def rows(output):
    return {row["name"]: row for row in json.loads(output)["workloads"]}


class OnHost(TestCase):
    def test_every_workload_agrees_with_stock_and_takes_its_path(self):
        Path("sample.cdl").write_text(SAMPLE)
        run("ncgen", "-o", "sample.nc", "sample.cdl")
        output = bench("--json", "--copy", "sample.nc").stdout
        found = rows(output)
        listed = [line.split()[0] for line in bench("--list").stdout.splitlines()]
        self.assertEqual(list(found),
                         [name for name in listed if "device" not in name] + ["copy-sample.nc"])
        if not json.loads(output)["machine"]["zstd"]:
            self.assertEqual(found.pop("write-zstd3")["status"], "skipped")
        for name, row in found.items():
            self.assertEqual(row["status"], "measured", row)
            if name.startswith(("write", "read")):
                self.assertEqual(row["routes"]["host"], row["bytes"], row)
        self.assertEqual(found["forward-puts"]["routes"]["host"], 0)
        deflated = found["write-deflate1"]
        self.assertLess(deflated["shim_file_bytes"], 1.05 * deflated["stock_file_bytes"])
        self.assertEqual(sorted(os.listdir()), ["sample.cdl", "sample.nc"])

        Path("results.json").write_text(output)
        table = run(sys.executable, SOURCE / "scripts/bench_chart.py", "results.json",
                    "--svg", "chart.svg").stdout
        self.assertEqual(len(table.splitlines()), 2 + len(found))
        self.assertIn(deflated["title"], ElementTree.parse("chart.svg").getroot().itertext())

    def test_the_table_has_a_line_for_each_chosen_workload(self):
        lines = bench("read-raw", "write-deflate*").stdout.splitlines()
        self.assertEqual([line.split()[0] for line in lines[3:-2]],
                         ["write-deflate1", "write-deflate4", "read-raw"])

    def test_a_workload_that_fails_says_why_and_fails_the_command(self):
        Path("junk.nc").write_text("not netCDF")
        row = rows(bench("copy-*", "--json", "--copy", "junk.nc", status=1).stdout)["copy-junk.nc"]
        self.assertEqual(row["status"], "failed")
        self.assertRegex(row["reason"], "^stock: .*Unknown file format")

    def test_bad_arguments_get_one_line(self):
        self.assertOneLine(bench("nonsense", status=1).stderr, "nonsense", "--list")
        self.assertOneLine(bench("--dir", "absent", status=1).stderr, "absent", "--dir")
        self.assertOneLine(bench("--copy", "absent.nc", status=1).stderr, "absent.nc")


class OnDevice(TestCase):
    def test_device_workloads_agree_with_stock_and_carry_device_memory(self):
        found = rows(bench("device-*", "--json").stdout)
        self.assertEqual(len(found), 4)
        for row in found.values():
            self.assertEqual(row["status"], "measured", row)
            self.assertEqual(row["routes"]["cufile"] + row["routes"]["staged"], row["bytes"])
        if found["device-write-raw"]["routes"]["cufile"]:
            self.assertEqual(found["device-write-raw"]["bare_kind"], "cufile")


if __name__ == "__main__":
    unittest.main(defaultTest="OnDevice" if ON_DEVICE else "OnHost")

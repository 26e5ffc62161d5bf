"""The figures of NCGDS_REPORT=summary, and the same under "process" in the JSON."""

import json
import os
import unittest

from chores import RECORD, chores, summaries, summary, totals
from support import TestCase, report, run, sample

PARTS = ("open_close", "definition", "value", "compression_wait", "disk_wait")


def parts_of_time(words, **env):
    sums = totals(words, **env)
    return sums["netcdf_seconds"], {part: sums[part + "_seconds"] for part in PARTS}


class OnHost(TestCase):
    def test_it_sums_up_all_files(self):
        words = "unflagged=2 close deflated=4 close open get=2 close"
        rows, sums = summary(words, NCGDS_THREADS=1), totals(words, NCGDS_THREADS=1)
        self.assertRegex(rows["of"], r"^chores \(pid \d+\)$")
        self.assertEqual(rows["files"], "3 opened, 2 accelerated")
        self.assertEqual(rows["bytes"],
                         "75.0% accelerated, of 384.0 KiB written and 128.0 KiB read")
        self.assertEqual((rows["threads"], rows["evictions"]), ("1 allowed, none started", "0"))
        expected = {"files": 3, "accelerated_files": 2, "written_bytes": 6 * RECORD,
                    "read_bytes": 2 * RECORD, "accelerated_bytes": 6 * RECORD,
                    "accelerated_share": 0.75, "threads": 1, "peak_workers": 0, "evictions": 0,
                    "memory_budget": 256 << 20, "world_rank": None}
        self.assertEqual({key: sums[key] for key in expected}, expected)
        self.assertTrue(RECORD <= sums["peak_memory"] <= 64 * RECORD, sums)
        self.assertEqual([line["process"]["files"] for line in report()], [1, 2, 3])
        self.assertIn(f"{sums['compressed']['ratio']:.2f} to 1 written", rows["compression"])
        self.assertIn(f"{sums['decompressed']['ratio']:.2f} to 1 read", rows["compression"])

    def test_the_manual_has_the_keys_of_the_json(self):
        totals("deflated=2 close", NCGDS_THREADS=1)
        (line,), shown = report(), json.loads(sample("report.md", '"process"'))
        self.assertEqual((list(shown), list(shown["process"])), (list(line), list(line["process"])))

    def test_the_command_and_any_case_ask_for_it(self):
        done = run("ncgds", "run", "--report", "Summary", "chores", "unflagged=1", "close")
        self.assertRegex(summaries(done.stderr)[0]["bytes"], "^100% accelerated")
        self.assertEqual(os.listdir(), ["a.nc"])

    def test_the_ratio_is_of_the_chunks_that_ncgds_compressed(self):
        sums = totals("deflated=8 close open get=8 close", NCGDS_THREADS=2)
        self.assertEqual(sums["compressed"], sums["decompressed"])
        self.assertEqual(sums["compressed"]["plain_bytes"], 8 * RECORD)
        self.assertTrue(0 < os.path.getsize("a.nc") - sums["compressed"]["stored_bytes"] < 20000)
        self.assertIn(sums["peak_workers"], (1, 2))
        self.assertNotIn("written", summary("open get=1 close")["compression"])
        self.assertEqual(summary("raw=1 close unflagged=1 close")["compression"], "none by ncgds")
        self.assertIsNone(totals("raw=1 close")["compressed"]["ratio"])

    def test_a_file_with_no_bytes_has_no_share(self):
        self.assertEqual(summary("raw=0 close")["bytes"], "none were written or read")
        self.assertIsNone(totals("raw=0 close")["accelerated_share"])

    def test_its_arithmetic_sets_off_no_floating_point_trap(self):
        self.assertEqual(summary("raw=0 traps close")["compression"], "none by ncgds")
        self.assertEqual(summary("fork=2 raw=0 traps close join")["files"][0], "2")
        self.assertEqual(totals("raw=0 traps close")["files"], 1)

    def test_threads_and_nested_calls_count_once(self):
        sums = totals("deflated=1 threads=8 close classic=1 close")
        self.assertTrue(0 < sums["netcdf_seconds"] <= sums["elapsed_seconds"], sums)

    def test_the_json_keeps_its_released_keys(self):
        self.assertLessEqual({
            "pid", "hostname", "world_rank", "files", "accelerated_files", "written_bytes",
            "read_bytes", "accelerated_bytes", "accelerated_share", "netcdf_seconds",
            "elapsed_seconds", "compressed", "decompressed", "threads", "peak_workers", "peak_memory",
            "memory_budget", "evictions", "remedies", "no_remedy"}, set(totals("unflagged=1 close")))
        (line,) = report()
        self.assertEqual(list(line), ["path", "driver", "variables", "process"])
        self.assertEqual(list(line["variables"][0]), ["name", "written", "read", "notes"])
        self.assertEqual(list(line["process"]["remedies"][0]), ["note", "bytes", "seconds"])

    def test_the_parts_of_the_time_make_up_the_whole(self):
        whole, parts = parts_of_time("flat=8 close open threads=4 close", NCGDS_THREADS=1)
        self.assertAlmostEqual(sum(parts.values()), whole, places=6)
        self.assertTrue(all(parts.values()), parts)
        rows = summary("flat=8 close")
        self.assertRegex(rows["spent on"], "^opens and closes .* s, definitions .* s, moving values")
        self.assertRegex(rows["waiting for"], "^compression .* s, the disk .* s$")

    def test_no_time_goes_to_what_was_not_done(self):
        for words, idle in (("raw=0 close", ["value", "compression_wait"]),
                            ("unflagged=8 close", ["compression_wait", "disk_wait"])):
            _, parts = parts_of_time(words)
            self.assertEqual([part for part in idle if parts[part]], [], words)

    def test_a_sync_is_a_wait_for_the_disk(self):
        for sync in ("sync", "ncsync"):
            _, parts = parts_of_time(f"unflagged=8 {sync} close")
            self.assertGreater(parts["disk_wait"], 0, sync)

    def test_a_script_of_many_tools_has_one_summary(self):
        chores("deflated=1 close")
        for shell, last in (("bash", ""), ("bash", "; true"), ("sh", "")):
            script = "; ".join(f"nccopy a.nc {n}.nc" for n in range(20)) + last
            done = run("ncgds", "run", "--report", "summary", shell, "-c", script)
            (rows,) = summaries(done.stderr)
            self.assertEqual((rows["processes"][:3], rows["files"][:3]), ("20,", "40 "))


class OnDevice(TestCase):
    def test_staged_bytes_are_accelerated_unless_libnetcdf_gets_them(self):
        sums = totals("unflagged=1 close deflated=2 close open get=1 close")
        self.assertEqual(sums["accelerated_bytes"], 3 * RECORD)
        self.assertEqual(sums["compressed"]["plain_bytes"], 2 * RECORD)

    def test_a_remedy_counts_the_staged_bytes(self):
        (remedy,) = totals("raw=2 close", NCGDS_CUFILE="off", NCGDS_THREADS=1)["remedies"]
        self.assertEqual(remedy["bytes"], 2 * RECORD)
        self.assertIn("NCGDS_CUFILE", remedy["note"])


unittest.main()

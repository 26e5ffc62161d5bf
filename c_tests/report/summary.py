"""NCGDS_REPORT=summary, and the same figures under "process" in the JSON."""

import json
import os
import re
import sys
import unittest
from pathlib import Path

from chores import RECORD, chores, summaries
from support import TestCase, report, run, sample


def summary(words, **env):
    (only,) = summaries(chores(words, NCGDS_REPORT="summary", **env))
    return only


def totals(words, **env):
    Path("report.jsonl").unlink(missing_ok=True)
    assert chores(words, **env) == ""
    return report()[-1]["process"]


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

    def test_the_manual_has_its_rows_and_keys(self):
        (shown,) = summaries(sample("report.md", "ncgds: summary of nccopy"))
        self.assertEqual(list(shown), list(summary("strings=1 close")))
        totals("raw=1 close")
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

    def test_remedies_are_ranked_by_bytes(self):
        words = "compact=10 close classic=1 close unflagged=2 close"
        self.assertEqual([it.split(":")[0] for it in summary(words)["remedies"]],
                         ["for 192.0 KiB", "for 40 B"])
        remedies = totals(words + " deflated=64 close open columns=4 close",
                          NCGDS_MEMORY="1M", NCGDS_THREADS=1)["remedies"]
        for remedy, words in zip(remedies, ("NCGDS_MEMORY", "NC_HDF5GDS", "make it chunked"),
                                 strict=True):
            self.assertIn(words, remedy["note"])

    def test_no_remedy_is_given_that_cannot_help(self):
        rows = summary("strings=9 close")
        self.assertEqual(rows["remedies"], [])
        self.assertRegex(rows["no remedy"], "^for 72 B: strings")
        self.assertNotIn("no remedy", summary("compact=10 close"))
        rows = summary("open get-all close")
        self.assertEqual((rows["remedies"], rows["no remedy"]),
                         ([], "for 40 B: compact, virtual or external storage"))

    def test_a_classic_file_is_accelerated_but_for_small_calls_and_some_modes(self):
        rows = summary("classic=4 close", NCGDS_VFD="gds")
        self.assertEqual((rows["files"], rows["remedies"]), ("1 opened, 1 accelerated", []))
        self.assertRegex(rows["bytes"], "^100% accelerated")
        self.assertRegex(summary("variables=3 close", NCGDS_VFD="gds")["no remedy"],
                         "^for 24 B: small calls")
        self.assertRegex(summary("diskless=1 close", NCGDS_VFD="gds")["no remedy"], "in memory")
        self.assertIn("NC_SHARE", summary("shared=1 close", NCGDS_VFD="gds")["remedies"][0])

    def test_the_remedy_for_uncompressed_output_cures_it(self):
        for words in ("classic=32 close", "raw=32 close", "raw=10 close classic=22 close"):
            with self.subTest(words):
                (remedy,) = summary(words, NCGDS_VFD="gds", NCGDS_THREADS=1)["remedies"]
                cure = re.fullmatch(r"for 2.0 MiB: .*NCGDS_COMPRESS='(.+)'.*", remedy)[1]
                sums = totals(words, NCGDS_VFD="gds", NCGDS_THREADS=1, NCGDS_COMPRESS=cure)
                self.assertEqual(sums["remedies"], [])
                self.assertGreaterEqual(sums["compressed"]["plain_bytes"], 32 * RECORD)

    def test_that_remedy_is_not_for_a_little_output_or_for_a_reader(self):
        for words in ("classic=4 close", "deflated=32 close raw=1 close"):
            self.assertEqual(summary(words, NCGDS_VFD="gds", NCGDS_THREADS=1)["remedies"], [])
        chores("raw=32 close")
        self.assertEqual(summary("open get=32 close", NCGDS_THREADS=1)["remedies"], [])

    def test_that_remedy_follows_those_that_save_time_and_displaces_none(self):
        words = "compact=10 close unflagged=1 close raw=64 close deflated=64 close open columns=4"
        remedies = totals(words, NCGDS_MEMORY="1M", NCGDS_THREADS=1)["remedies"]
        self.assertEqual([it.get("saves_space") for it in remedies], [None, None, None, True])
        self.assertIn("NCGDS_COMPRESS", remedies[3]["note"])
        self.assertEqual(remedies[3]["bytes"], 64 * RECORD)

    def test_that_remedy_adds_up_the_output_of_forked_children(self):
        (remedy,) = summary("fork=4 raw=8 close join", NCGDS_THREADS=1)["remedies"]
        self.assertRegex(remedy, "^for 2.0 MiB: .*NCGDS_COMPRESS")

    def test_it_says_so_if_the_patterns_to_compress_named_no_file(self):
        env = {"NCGDS_VFD": "gds", "NCGDS_THREADS": 1, "NCGDS_COMPRESS": "b.nc"}
        for words in ("classic=1 close", "classic=32 close"):
            (remedy,) = summary(words, **env)["remedies"]
            self.assertIn("NCGDS_COMPRESS names no", remedy)
        chores("raw=1 close")
        self.assertEqual(summary("open get=1 close", **env)["remedies"], [])

    def test_the_remedy_for_evictions_cures_them(self):
        chores("deflated=64 close")
        sums = totals("open columns=4 close", NCGDS_MEMORY="1M")
        self.assertGreater(sums["evictions"], 64)
        cure = re.search(r"NCGDS_MEMORY=(\w+)", sums["remedies"][0]["note"])[1]
        sums = totals("open columns=4 close", NCGDS_MEMORY=cure)
        self.assertEqual((sums["evictions"], sums["remedies"]), (0, []))

    def test_there_is_one_however_the_process_ends(self):
        for words, files, read in (("deflated=2", 1, "0 B"),
                                   ("deflated=2 close close-stderr", 1, "0 B"),
                                   ("deflated=2 at-exit get=1 close", 1, "64.0 KiB"),
                                   ("deflated=2 close at-exit open get=1", 2, "64.0 KiB")):
            with self.subTest(words):
                rows = summary(words)
                self.assertEqual(rows["files"], f"{files} opened, {files} accelerated")
                self.assertIn(f"128.0 KiB written and {read} read", rows["bytes"])
                self.assertIn("written", rows["compression"])

    def test_a_file_that_takes_the_place_of_stderr_is_left_alone(self):
        self.assertIn("2 opened", summary("raw=1 close close-stderr classic=1")["files"])
        self.assertNotIn(b"summary", Path("a.nc").read_bytes())

    def test_no_report_lands_in_a_file_that_has_the_number_of_stderr(self):
        for kind in ("summary", "stderr"):
            run("ncgds", "run", "--report", kind, "bash", "-c", "exec chores classic=1 2>&-")
            self.assertNotIn(b"ncgds", Path("a.nc").read_bytes())
        self.assertOneLine(chores("close-stderr text-file", NCGDS_REPORT="summary"), "no file")
        self.assertEqual(Path("a.txt").read_text(), "")
        self.assertIn("1 opened", summary("raw=1 close close-stderr text-file")["files"])
        self.assertEqual(Path("a.txt").read_text(), "")

    def test_nor_does_the_line_that_explains_an_error(self):
        for words in ("classic=1", "unflagged=0", "unflagged=1", "raw=1", "raw=1 close open"):
            chores(f"close-stderr {words} bad-setting close", NCGDS_REPORT=None)
            self.assertNotIn(b"ncgds:", Path("a.nc").read_bytes())
            run("ncdump", "a.nc")
        chores("redirect bad-setting", NCGDS_REPORT=None)
        self.assertOneLine(Path("a.txt").read_text(), "NCGDS_THREADS=many")

    def test_that_line_comes_once_there_is_a_stderr_again(self):
        for to in (None, "report.json"):
            self.assertOneLine(chores("hide-stderr bad-setting", NCGDS_REPORT=to), "THREADS=many")
            chores("redirect raw=1 close hide-stderr bad-setting", NCGDS_REPORT=to)
            self.assertOneLine(Path("a.txt").read_text(), "THREADS=many")

    def test_a_process_that_never_had_a_stderr_keeps_its_own_files_clean(self):
        for to in (None, "summary"):
            run("bash", "-c", "exec ncgds run chores raw=1 close text-file bad-setting 2>&-",
                NCGDS_REPORT=to)
            self.assertEqual(Path("a.txt").read_text(), "")

    def test_a_helper_in_python_holds_no_duplicate_of_stderr(self):
        script = ("import os; own = os.readlink('/proc/self/fd/2')\n"
                  "assert 'libncgds' in open('/proc/self/maps').read()\n"
                  "print(sum(os.path.realpath(it.path).endswith(own)"
                  " for it in os.scandir('/proc/self/fd')))")
        done = run("ncgds", "run", "--report", "summary", "bash", "-c", '"$@"; true', "bash",
                   sys.executable, "-c", script)
        self.assertEqual(done.stdout, "1\n")

    def test_main_starts_with_an_errno_of_0(self):
        Path("errno.c").write_text("#include <errno.h>\nint main(void) { return errno; }\n")
        run("cc", "errno.c", "-o", "errno")
        for kind in ("summary", "stderr"):
            for stderr in ("2>log", "2>&-"):
                done = run("ncgds", "run", "--report", kind, "bash", "-c", f"exec ./errno {stderr}")
                self.assertEqual(done.returncode, 0)
            self.assertOneLine(Path("log").read_text(), "no file went through")

    def test_it_outlives_the_closing_of_inherited_descriptors(self):
        self.assertIn("1 opened", summary("close-others raw=1 close close-stderr")["files"])

    def test_it_outlives_a_redirection_before_the_first_open(self):
        self.assertIn("1 opened", summary("redirect raw=1 close")["files"])
        self.assertEqual(Path("a.txt").read_text(), "")

    def test_it_outlives_stderr_under_a_low_limit_on_open_files(self):
        done = run("ncgds", "run", "--report", "summary", "bash", "-c",
                   "ulimit -n 50; exec chores raw=1 close close-stderr")
        self.assertEqual(len(summaries(done.stderr)), 1)

    def test_a_forked_child_holds_no_duplicate_of_stderr(self):
        self.assertIn("1 opened", summary("raw=1 close fork=1 raw=1 only-stderr join")["files"])

    def test_a_forked_child_reports_only_its_own_work(self):
        words = "deflated=4 close open get=1 fork-exit=1 get=2 join close"
        child, parent = summaries(chores(words, NCGDS_REPORT="summary"))
        self.assertIn("0 B written and 128.0 KiB read", child["bytes"])
        self.assertNotIn("written", child["compression"])
        self.assertIn("256.0 KiB written and 64.0 KiB read", parent["bytes"])
        chores(words)
        self.assertEqual([(line["process"]["files"], line["process"]["read_bytes"])
                          for line in report()], [(1, 0), (1, 2 * RECORD), (2, RECORD)])

    def test_children_that_skip_exit_are_summed_up_by_their_parent(self):
        words = "fork=3 raw=1 close classic=1 close join"
        children = summary(words)
        self.assertRegex(children["of"], "^3 forked children of chores")
        self.assertEqual(children["files"], "6 opened, 3 accelerated")
        self.assertRegex(children["remedies"][0], "^for 192.0 KiB")
        parent, children = summaries(chores("raw=1 close " + words, NCGDS_REPORT="summary"))
        self.assertEqual((parent["files"][0], children["files"][0]), ("1", "6"))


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

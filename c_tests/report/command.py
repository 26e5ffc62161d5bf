"""ncgds report."""

import json
import os
import subprocess
import unittest
from pathlib import Path

from chores import RECORD, chores, summaries
from support import TestCase, report, run


def rows(*files):
    (only,) = summaries(run("ncgds", "report", *files).stdout)
    return only


def figures(*files):
    return json.loads(run("ncgds", "report", "--json", *files).stdout)


def write_processes(*processes):
    """Each is what differs from the line of a real one."""
    chores("raw=1 close")
    (line,) = report()
    Path("job.jsonl").write_text("".join(
        json.dumps(line | {"process": line["process"] | it}) + "\n" for it in processes))


class Command(TestCase):
    def test_twenty_tools_give_one_screen(self):
        chores("deflated=2 close", NCGDS_REPORT=None)
        for n in range(20):
            run("ncgds", "run", "nccopy", "a.nc", f"{n}.nc")
        self.assertLessEqual(len(run("ncgds", "report", "report.jsonl").stdout.splitlines()), 16)
        self.assertEqual(rows("report.jsonl")["files"], "40 opened, 40 accelerated")
        sums, last_lines = figures("report.jsonl"), [it["process"] for it in report()[1::2]]
        self.assertEqual((sums["processes"], sums["written_bytes"]), (20, 40 * RECORD))
        for key in ("read_bytes", "netcdf_seconds", "open_close_seconds", "value_seconds"):
            self.assertAlmostEqual(sums[key], sum(it[key] for it in last_lines))
        self.assertEqual(sums["peak_memory"], max(it["peak_memory"] for it in last_lines))
        self.assertEqual(sums["compressed"]["plain_bytes"], 40 * RECORD)

    def test_the_order_of_lines_and_their_spread_over_files_do_not_matter(self):
        chores("fork=3 raw=1 close deflated=2 close join")
        lines = Path("report.jsonl").read_text().splitlines(keepends=True)
        Path("odd").write_text("".join(lines[::-2]))
        Path("even").write_text("".join(lines[::2]))
        self.assertEqual(figures("odd", "even", "odd"), figures("report.jsonl"))
        piped = subprocess.run(["ncgds", "report", "--json", "-"], input="".join(lines), text=True,
                               capture_output=True, check=True)
        self.assertEqual(json.loads(piped.stdout), figures("report.jsonl"))

    def test_processes_with_the_same_pid_are_told_apart(self):
        write_processes({}, {"hostname": "other"}, {"start_microseconds": 7}, {"world_rank": 1}, {})
        self.assertEqual(figures("job.jsonl")["processes"], 4)

    def test_remedies_are_added_up_and_ranked_by_time(self):
        def remedies(pid, *all):
            return {"pid": pid, "remedies": [{"note": note, "bytes": size, "seconds": seconds}
                                             for note, size, seconds in all]}
        write_processes(remedies(1, ("large", 1 << 40, 1), ("common", 1, 2), ("least", 1, 0.5)),
                        remedies(2, ("slow", 9, 3), ("common", 1, 2)))
        self.assertEqual(rows("job.jsonl")["remedies"], [
            "could save 4.000 s: common", "could save 3.000 s: slow", "could save 1.000 s: large"])

    def test_what_is_a_trifle_for_each_process_counts_for_the_job(self):
        chores("fork=5 raw=4 close join", NCGDS_THREADS=1)
        self.assertEqual([line["process"]["remedies"] for line in report()], [[]] * 5)
        self.assertRegex(rows("report.jsonl")["remedies"][0], "^for 1.2 MiB: .*NCGDS_COMPRESS")

    def test_cut_and_foreign_lines_are_skipped_and_counted(self):
        chores("fork=2 raw=1 close join")
        first, second = Path("report.jsonl").read_bytes().splitlines()
        others = [first[:90], b"srun: job 7 queued", b'{"path": "a.nc"}', b'{"process": {}}', b"[1]",
                  b"\xff\x00\x1b", b"[" * 100000, b"x" * (40 << 20),
                  first.replace(b'"files":1', b'"files":-1')]
        Path("mixed").write_bytes(b"\xef\xbb\xbf" + b"\r\n".join(
            [first, *others, b"", second, second[:-1]]))
        self.assertEqual(figures("mixed"), figures("report.jsonl") | {"skipped_lines": 10})
        self.assertEqual(rows("mixed")["skipped"], "10 cut or foreign lines")
        self.assertNotIn("skipped", rows("report.jsonl"))

    def test_a_report_of_an_earlier_release(self):
        process = {"pid": 7, "hostname": "n", "files": 2, "read_bytes": 2048, "later_key": [1],
                   "remedies": [{"note": "do this", "bytes": 2048}]}
        Path("old").write_text(json.dumps({"path": "a.nc", "process": process}))
        self.assertEqual(rows("old")["remedies"], ["for 2.0 KiB: do this"])

    def test_huge_numbers_do_not_wrap_around(self):
        write_processes(*({"pid": pid, "read_bytes": 2**64 - 1} for pid in (1, 2)))
        self.assertEqual(figures("job.jsonl")["read_bytes"], 2**64 - 1)
        self.assertIn("TiB read", rows("job.jsonl")["bytes"])

    def test_names_stay_text(self):
        name = os.fsdecode(b"r\x1b[2J\n\xff{}%s\xc3\xa9.jsonl")
        write_processes({"remedies": [{"note": "a\x1b[2J\nb", "bytes": 1}]})
        os.rename("job.jsonl", name)
        shown = rows(name)
        self.assertEqual(shown["of"], "r\\u{1b}[2J\\n\\xff{}%sé.jsonl")
        self.assertEqual(shown["remedies"], ["for 1 B: a\\u{1b}[2J\\nb"])
        self.assertOneLine(run("ncgds", "report", name + "x", status=1).stderr, "\\xff{}%sé")

    def test_what_is_no_report_is_explained(self):
        chores("deflated=1 close")
        Path("empty").touch()
        for file, words in (("absent", "No such file"), (".", "directory"), ("empty", "NCGDS_REPORT"),
                            ("a.nc", "foreign")):
            done = run("ncgds", "report", file, status=1)
            self.assertOneLine(done.stdout + done.stderr, file, words)


unittest.main()

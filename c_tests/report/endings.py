"""However a process ends, the files that it has left open are reported."""

import json
import os
import subprocess
import sys
import unittest
from pathlib import Path

from chores import RECORD, chores, summaries, summary
from support import LIBRARY, TestCase, report, reported, run

ENDINGS = ("_exit", "quick_exit", "exec", "abort", "crash", "term", "kill")


def job():
    return json.loads(run("ncgds", "report", "--json", "report.jsonl").stdout)


def start(words, **env):
    """Returns once the program has come to its "pause"."""
    env = {**os.environ, "LD_PRELOAD": str(LIBRARY), **env}
    process = subprocess.Popen(["chores", *words.split()], env=env, text=True, stdin=subprocess.PIPE,
                               stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert process.stdout.readline() == "paused\n"
    return process


def left_in_memory(pid):
    return list(Path("/dev/shm").glob(f"ncgds-*-*-{pid}-*-*"))


class Endings(TestCase):
    def setUp(self):
        super().setUp()
        chores("deflated=4 close", NCGDS_REPORT=None)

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

    def test_workers_that_never_close(self):
        for ending in ENDINGS:
            with self.subTest(ending):
                words = f"fork=3 reopen=1 open get=4 end={ending} join"
                rows = summary(words)
                self.assertEqual((rows["processes"][0], rows["files"][0]), ("3", "6"))
                self.assertIn("960.0 KiB read", rows["bytes"])
                Path("report.jsonl").unlink(missing_ok=True)
                chores(words)
                self.assertCarried("read", 15 * RECORD, "a.nc", "/ta")
                self.assertEqual((len(report()), job()["read_bytes"]), (6, 15 * RECORD))
                self.assertEqual(chores(words, NCGDS_REPORT="stderr").count("a.nc (driver gds)"), 6)

    def test_a_signal_at_the_first_open_loses_nothing(self):
        done = run("ncgds", "run", "--report", "summary", "chores", "interrupt", "open", "get=4", "end=_exit")
        self.assertIn("256.0 KiB read", done.stderr)

    def test_a_process_that_nobody_outlives(self):
        for ending in ENDINGS:
            with self.subTest(ending):
                Path("report.jsonl").unlink(missing_ok=True)
                chores(f"open get=3 end={ending}", status=None)
                self.assertEqual(job()["read_bytes"], 3 * RECORD)
                self.assertCarried("read", 3 * RECORD)
                self.assertEqual(left_in_memory(report()[0]["process"]["pid"]), [])

    def test_the_command_of_ncgds_run_has_a_summary_however_it_ends(self):
        for ending in ENDINGS:
            done = run("ncgds", "run", "--report", "summary", "chores", "open", "get=2",
                       f"end={ending}", status=None)
            (rows,) = summaries(done.stderr)
            self.assertIn("128.0 KiB read", rows["bytes"], ending)
            self.assertEqual(left_in_memory(rows["of"].strip("chores (pid)")), [])

    def test_it_has_one_too_if_stderr_is_a_file(self):
        run("sh", "-c", "ncgds run --report summary sh -c 'chores open get=2; true' 2>log")
        run("timeout", 20, "sh", "-c", "until grep -q '128.0 KiB read' log; do sleep 0.01; done")

    def test_the_json_keeps_no_reader_of_stderr_waiting(self):
        with subprocess.Popen(["ncgds", "run", "sh", "-c", "exec 2>&-; read -r _"],
                              stdin=subprocess.PIPE, stderr=subprocess.PIPE) as command:
            self.assertEqual((command.stderr.read(), command.poll()), (b"", None))

    def test_a_command_that_adopts_orphans_gets_none(self):
        become_subreaper = "import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)\n"
        done = run("timeout", 20, sys.executable, "-c",
                   become_subreaper + "os.execvp('ncgds', sys.argv[1:])",
                   "ncgds", "run", sys.executable, "-c", "import os; os.wait()", status=1)
        self.assertIn("No child processes", done.stderr)

    def test_its_json_is_whole_too(self):
        for ending in ENDINGS:
            Path("report.jsonl").unlink(missing_ok=True)
            run("ncgds", "run", "chores", "open", "get=2", f"end={ending}", status=None)
            self.assertCarried("read", 2 * RECORD)

    def test_a_script_has_a_summary_however_it_ends(self):
        for last in ("kill -TERM 0", "exec env -u LD_PRELOAD true", "exec 2>log"):
            done = run("setsid", "-w", "ncgds", "run", "--report", "summary", "bash", "-c",
                       f"chores open get=2; {last}", status=None)
            self.assertIn("128.0 KiB read", done.stderr, last)

    def test_the_command_keeps_its_pid_and_has_no_child(self):
        script = "import os; print(os.getpid(), flush=True); os.wait()"
        with subprocess.Popen(["ncgds", "run", "--report", "summary", sys.executable, "-c", script],
                              stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as command:
            printed, said = command.communicate()
        self.assertEqual(int(printed), command.pid)
        self.assertIn("No child processes", said)

    def test_a_command_that_cannot_start_has_no_report(self):
        self.assertOneLine(run("ncgds", "run", "--report", "summary", "absent", status=127).stderr,
                           "cannot run")

    def test_without_ncgds_run_each_program_of_a_script_prints_its_own(self):
        done = run("sh", "-c", "ls; chores open get=1; chores fork=2 open get=1 join; kill -TERM $$",
                   LD_PRELOAD=LIBRARY, NCGDS_REPORT="summary", status=None)
        self.assertEqual([rows["files"][0] for rows in summaries(done.stderr)], ["1", "2"])

    def test_what_workers_leave_does_not_pile_up(self):
        with start("fork=20 open get=1 join pause") as process:
            self.assertGreaterEqual(len(report()), 19)
            process.communicate()
        self.assertCarried("read", 20 * RECORD)

    def test_a_pipe_that_another_job_reported_to_holds_nobody_up(self):
        os.mkfifo("pipe")
        chores("open get=1 end=kill", NCGDS_REPORT="pipe", status=None)
        run("timeout", 20, "ncgds", "run", "chores", "open", "get=2")
        self.assertCarried("read", 2 * RECORD)

    def test_a_limit_on_the_size_of_files_kills_no_reader(self):
        def said(to, blocks):
            return run("ncgds", "run", "--report", to, "bash", "-c",
                       f"ulimit -f {blocks}; exec chores reopen=3 open get=1").stderr
        self.assertIn("256.0 KiB read", said("summary", 8))
        self.assertIn("256.0 KiB read", said("summary", 0))
        self.assertEqual(said("report.jsonl", 8), "")
        self.assertCarried("read", 4 * RECORD)
        self.assertIn("File too large", said("report.jsonl", 0))

    def test_a_killed_process_keeps_its_notes_and_remedies(self):
        for words in ("classic=2", "unflagged=2"):
            Path("report.jsonl").unlink(missing_ok=True)
            chores(f"fork=1 {words} end=kill join")
            ((variable,),) = [line["variables"] for line in report()]
            self.assertEqual(variable["written"]["stock"], 2 * RECORD)
            self.assertEqual([it["note"] for it in job()["remedies"]], variable["notes"])
            self.assertIn("NC_HDF5GDS", variable["notes"][0])

    def test_thousands_of_open_variables(self):
        chores("fork=1 variables=3000 end=kill join")
        self.assertEqual(len(report()[0]["variables"]), 3000)
        self.assertEqual(reported("written")["stock"], 4 * sum(range(3001)))

    def test_a_child_reports_only_what_it_does_with_a_file_that_it_inherits(self):
        for child in ("fork-exit=1 get=2", "fork=1 get=2", "fork=1 get=2 close"):
            Path("report.jsonl").unlink(missing_ok=True)
            chores(f"open get=1 fork=1 join fork-exit=1 close join {child} join get=3 close")
            self.assertEqual(sorted(line["process"]["read_bytes"] for line in report()),
                             [2 * RECORD, 4 * RECORD])

    def test_a_running_process_is_counted_once(self):
        with start("open get=2 pause get=1 close") as process:
            self.assertEqual((job()["read_bytes"], report()), (2 * RECORD, []))
            process.communicate()
        self.assertEqual((job()["read_bytes"], len(report())), (3 * RECORD, 1))
        self.assertEqual(left_in_memory(process.pid), [])

    def test_a_killed_run_does_not_show_in_the_next_report_of_that_name(self):
        with start("open get=2 pause") as process:
            os.rename("report.jsonl", "earlier.jsonl")
            process.kill()
        chores("open get=1 close")
        self.assertEqual(job()["read_bytes"], RECORD)
        self.assertEqual(left_in_memory(process.pid), [])

    def test_the_log_of_a_killed_first_process_is_removed(self):
        with start("open get=2 pause", NCGDS_REPORT="summary") as process:
            self.assertEqual(len(left_in_memory(process.pid)), 2)
            process.kill()
        self.assertIn("64.0 KiB read", summary("open get=1 close")["bytes"])
        self.assertEqual(left_in_memory(process.pid), [])

    def test_a_process_that_outlives_the_first_prints_its_own(self):
        os.mkfifo("paused")
        script = "exec 3<&0; chores open get=2 pause get=1 <&3 >paused & read -r _ <paused"
        command = ["ncgds", "run", "--report", "summary", "bash", "-c", script]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as first:
            first.wait()
            so_far, own = summaries(first.communicate()[1])
        self.assertIn("128.0 KiB read", so_far["bytes"])
        self.assertIn("192.0 KiB read", own["bytes"])


unittest.main()

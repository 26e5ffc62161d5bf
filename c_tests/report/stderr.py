"""What ncgds prints reaches the user, and never lands in a file of the program's."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from chores import chores, summaries, summary
from support import TestCase, run


class Stderr(TestCase):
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
        for kind in ("summary", "stderr", "report.jsonl"):
            for stderr in ("2>log", "2>&-"):
                done = run("ncgds", "run", "--report", kind, "bash", "-c", f"exec ./errno {stderr}")
                self.assertEqual(done.returncode, 0)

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
        self.assertIn("2 opened", summary("raw=1 close fork=1 raw=1 only-stderr join")["files"])

    def test_a_script_has_every_descriptor_to_itself(self):
        script = "for n in 10 100; do eval \"exec $n>>a.txt; echo $n >&$n\"; done"
        run("ncgds", "run", "--report", "summary", "bash", "-c", script)
        self.assertEqual(Path("a.txt").read_text(), "10\n100\n")

    def test_a_pipe_that_nobody_reads_kills_no_program(self):
        reader, writer = os.pipe()
        os.close(reader)
        for kind in ("summary", "stderr"):
            subprocess.run(["ncgds", "run", "--report", kind, "chores", "raw=1", "close", "bad-setting"],
                           stderr=writer, check=True)
        os.close(writer)

    def test_a_log_that_is_open_for_reading_too_gets_both(self):
        for log in (open("log", "w+"), tempfile.TemporaryFile("w+")):  # noqa: SIM115
            with log:
                subprocess.run(["ncgds", "run", "--report", "summary", "chores", "raw=1", "close",
                                "bad-setting"], stderr=log, check=True)
                log.seek(0)
                self.assertRegex(log.read(), "THREADS=many.*\nncgds: summary")


unittest.main()

"""The summary under a real MPI launcher, which is the argument."""

import sys
import unittest

from chores import summaries
from support import SOURCE, TestCase, run

RANKS = [SOURCE / "c_tests/mpi/run-ranks", sys.argv.pop(), 2, "ncgds", "run", "--report", "summary"]


class Ranks(TestCase):
    def test_each_rank_has_its_own(self):
        done = run(*RANKS, "sh", "-c", "mkdir $$ && cd $$ && exec chores raw=1 close")
        self.assertEqual(sorted(it["of"].split(", ")[1] for it in summaries(done.stderr)),
                         ["rank 0)", "rank 1)"])

    def test_their_json_adds_up_to_one(self):
        run(*RANKS[:-1], "job.jsonl", "sh", "-c", "mkdir $$ && cd $$ && exec chores raw=1 close")
        (rows,) = summaries(run("ncgds", "report", "job.jsonl").stdout)
        self.assertEqual((rows["processes"][0], rows["files"][0]), ("2", "2"))

    def test_only_the_first_says_that_no_file_came(self):
        self.assertOneLine(run(*RANKS, "chores").stderr, "no file", "rank 0")


unittest.main()

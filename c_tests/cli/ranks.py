"""ncgds under a real MPI launcher, which is the argument."""

import json
import os
import sys
import unittest
from pathlib import Path

from support import SOURCE, TestCase, report, run

RANKS = [SOURCE / "c_tests/mpi/run-ranks", sys.argv.pop()]


def threads(*launcher):
    """The default thread count of each process, behind a wrapper script as in real jobs."""
    folder = os.path.abspath(str(len(os.listdir())))
    os.mkdir(folder)
    os.chmod(folder, 0o777)
    run(*launcher, "sh", "-c", f"ncgds doctor --json >{folder}/$$; true")
    found = [json.loads(path.read_text()) for path in Path(folder).iterdir()]
    return [int(row["value"]) for one in found for row in one["settings"]
            if row["name"] == "NCGDS_THREADS"]


class Ranks(TestCase):
    def test_each_rank_runs_with_the_shim(self):
        run(*RANKS, 2, "ncgds", "run", "sh", "-c", "records $$.nc")
        self.assertEqual([line["driver"] for line in report()], ["gds", "gds"])
        self.assertCarried("written", 2 * 4 * 65536)

    def test_ranks_share_the_cpus(self):
        (alone,) = threads()
        self.assertEqual(threads(*RANKS, 1), [alone])
        self.assertEqual(threads(*RANKS, 2), [max(1, alone // 2)] * 2)

    def test_a_rank_gets_no_more_than_it_is_bound_to(self):
        cpu = min(os.sched_getaffinity(0))
        self.assertEqual(threads(*RANKS, 1, "taskset", "-c", cpu), [1])


unittest.main()

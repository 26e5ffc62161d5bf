"""What the summary advises a model whose calls wait: more memory, or the job's other CPUs."""

import os
import re
import unittest

from support import TestCase, run

CPUS = sorted(os.sched_getaffinity(0))
ON_ONE_CPU = ("taskset", "-c", CPUS[0])


def remedies(*launcher, frames=1, **env):
    summary = run(*launcher, "ncgds", "run", "--report", "summary", "model", "write", "out",
                  frames, NCGDS_THREADS=None, **env).stderr
    run("model", "verify", "out", frames)
    return summary


class Summary(TestCase):
    def test_it_names_a_budget_that_holds_the_frame(self):
        waited = remedies(NCGDS_BACKGROUND="*", NCGDS_MEMORY="8M")
        (budget,) = re.findall(r"a frame did not fit in memory; set NCGDS_MEMORY=(\d+M)", waited)
        self.assertNotIn("did not fit", remedies(NCGDS_BACKGROUND="*", NCGDS_MEMORY=budget))

    def test_it_does_not_if_the_close_waits_anyway(self):
        self.assertNotIn("did not fit", remedies(NCGDS_MEMORY="8M"))

    def test_it_says_so_if_the_patterns_match_nothing(self):
        self.assertIn("check its patterns", remedies(NCGDS_BACKGROUND="history_*"))
        self.assertNotIn("check its patterns", remedies(NCGDS_BACKGROUND="history_*,out_*"))

    @unittest.skipIf(len(CPUS) < 2, "it takes two CPUs")
    def test_it_names_the_jobs_other_cpus(self):
        self.assertRegex(remedies(*ON_ONE_CPU, frames=8),
                         "calls waited for compression.*NCGDS_CPUS=job")
        widened = remedies(*ON_ONE_CPU, frames=8, NCGDS_CPUS="job")
        self.assertNotIn("NCGDS_CPUS", widened)
        self.assertGreaterEqual(int(re.search(r"(\d+) allowed", widened)[1]), 2)

    def test_a_process_on_one_cpu_gets_a_worker_for_the_background(self):
        self.assertIn("1 allowed, none started", remedies(*ON_ONE_CPU))
        self.assertIn("1 allowed, 1 started", remedies(*ON_ONE_CPU, NCGDS_BACKGROUND="out*"))


if __name__ == "__main__":
    unittest.main()

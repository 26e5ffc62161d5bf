"""Where the workers run, in a program whose threads OpenMP has bound."""

import os
import sys
import unittest
from collections import defaultdict
from pathlib import Path

from support import LIBRARY, TestCase, report, run

CPUS = sorted(os.sched_getaffinity(0))[:2]
QUOTA = Path("/sys/fs/cgroup/cpu.max")
if len(CPUS) < 2 or (QUOTA.exists() and not QUOTA.read_text().startswith("max")):
    print("It takes two CPUs, and no quota.")
    sys.exit(77)

FIRST, SECOND = map(str, CPUS)
BOTH = FIRST + ("-" if CPUS[0] + 1 == CPUS[1] else ",") + SECOND
WAYS = {
    "preloaded": ["env", f"LD_PRELOAD={LIBRARY}", "openmp_model"],
    "linked": ["openmp_model-linked"],
    "dlopen": ["openmp_model", "--dlopen", LIBRARY],
    "ncgds run": ["ncgds", "run", "openmp_model"],
}


def model(started_on, *words, way="preloaded", **env):
    """The CPU lists that were seen, for "main", "workers" and "later"."""
    Path("report.jsonl").unlink(missing_ok=True)
    env = {"NCGDS_VFD": "gds", "OMP_PROC_BIND": "true", "OMP_PLACES": None,
           "OMP_WAIT_POLICY": "passive", **env}
    done = run("taskset", "-c", started_on, *WAYS[way], *words, **env)
    seen = defaultdict(set)
    for label, cpus in map(str.split, done.stdout.splitlines()):
        seen[label].add(cpus)
    return seen


def noted():
    (line,) = report()
    return any("NCGDS_CPUS" in note for entry in line["variables"] for note in entry["notes"])


class WorkerCpus(TestCase):
    def test_workers_get_the_cpus_that_the_process_started_with(self):
        for way in WAYS:
            with self.subTest(way=way):
                self.assertEqual(model(BOTH, way=way), {"main": {FIRST}, "workers": {BOTH}})
                self.assertCarried("written", 16 << 20)
                self.assertFalse(noted())

    def test_that_includes_cpus_that_are_no_openmp_place(self):
        for way in ("preloaded", "linked"):
            with self.subTest(way=way):
                seen = model(BOTH, way=way, OMP_PLACES=f"{{{SECOND}}}")
                self.assertEqual(seen, {"main": {SECOND}, "workers": {BOTH}})

    def test_workers_stay_within_a_binding(self):
        for way in WAYS:
            for env in ({}, {"OMP_PLACES": f"{{{SECOND}}},{{{FIRST}}}"},
                        {"GOMP_CPU_AFFINITY": f"{SECOND} {FIRST}", "OMP_NUM_THREADS": 1}):
                with self.subTest(way=way, env=env):
                    seen = model(SECOND, way=way, NCGDS_THREADS=2, **env)
                    self.assertEqual(seen, {"main": {SECOND}, "workers": {SECOND}})
                    self.assertTrue(noted())

    def test_one_cpu_means_no_worker_and_a_note(self):
        self.assertEqual(model(FIRST), {"main": {FIRST}})
        self.assertTrue(noted())

    def test_a_rank_with_no_cpu_to_spare_gets_no_note(self):
        model(FIRST, MPI_LOCALNRANKS=len(os.sched_getaffinity(0)))
        self.assertFalse(noted())

    def test_the_setting_puts_workers_beside_the_program(self):
        self.assertEqual(model(FIRST, NCGDS_CPUS=SECOND), {"main": {FIRST}, "workers": {SECOND}})
        self.assertFalse(noted())
        self.assertEqual(model(FIRST, NCGDS_CPUS=BOTH), {"main": {FIRST}, "workers": {BOTH}})

    def test_workers_follow_a_change_of_the_setting(self):
        seen = model(BOTH, SECOND, NCGDS_CPUS=FIRST)
        self.assertEqual(seen["workers"], {FIRST})
        # A worker that has had no job since is still where it was.
        self.assertIn(SECOND, seen["later"])


unittest.main()

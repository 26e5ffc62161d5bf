"""cufile_races finds the losses of a cuFile that has them, and none in one that has not."""

import os
import unittest

from support import TestCase, run


def losses(rounds, **env):
    """For each pattern in turn, (overwritten, truncated) by threads and then by processes."""
    table = run("cufile_races", rounds, **env).stdout
    rows = [line.strip("| ").split(" | ") for line in table.splitlines()[2:]]
    assert [row[1:3] for row in rows] == [["Threads", str(rounds)], ["Processes", str(rounds)]] * 3
    return [(int(row[3]) > 0, int(row[4]) > 0) for row in rows]


class CufileRaces(TestCase):
    def test_with_dma_only_whole_pages_are_safe(self):
        for page in (os.sysconf("SC_PAGESIZE"), 65536):
            self.assertEqual(losses(rounds=100, SIMGPU_PAGE=page),
                             [(True, False)] * 2 + [(False, True)] * 2 + [(False, False)] * 2)
        self.assertEqual(os.listdir(), [])

    def test_compatibility_mode_loses_nothing(self):
        self.assertEqual(losses(rounds=32, SIMGPU_CUFILE="compatibility"), [(False, False)] * 6)

    def test_a_writer_that_fails_ends_the_program(self):
        done = run("cufile_races", 5, status=1, SIMGPU_FAIL="cuFileWrite:3")
        self.assertIn("cuFileWrite", done.stderr)
        self.assertEqual(os.listdir(), [])

    def test_without_cufile_or_a_gpu_it_is_skipped(self):
        for env in ({"SIMGPU_CUFILE": "broken"}, {"SIMGPU_DEVICES": 0}, {"SIMGPU_PROC_MODULES": 0}):
            self.assertEqual(run("cufile_races", status=77, **env).stdout, "")


unittest.main()

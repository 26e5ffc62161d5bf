"""When a call on a host array waits for the GPU. The simulator runs only work that is waited for.

The file has no flag and no setting opts it in, so only the module's own calls ask for the wait.
"""

import unittest
from collections import namedtuple

from support import LIBRARY, TestCase, run

Outcome = namedtuple("Outcome", "status waited in_file in_array")
NC_EIO = -68
FIRST_RECORD, OLD, NEW = 1, 2, 3
PUT_AFTER_THE_WORK = Outcome(0, True, NEW, NEW)
PUT_WITHOUT_A_WAIT = Outcome(0, False, OLD, OLD)
GET_AFTER_THE_WORK = Outcome(0, True, FIRST_RECORD, FIRST_RECORD)
GET_WITHOUT_A_WAIT = Outcome(0, False, FIRST_RECORD, FIRST_RECORD)


def outcome(action, stream="none", **env):
    status, waited, in_file, in_array = run(
        "sh", "-c", 'LD_PRELOAD="$0:$LD_PRELOAD" exec queued_work "$@"', LIBRARY, action, stream,
        **env).stdout.split()
    return Outcome(int(status), waited == "T", int(in_file), int(in_array))


class KernelsReachHostMemory(TestCase):
    def outcome(self, *words, **env):
        return outcome(*words, SIMGPU_PAGEABLE=1, **env)

    def test_the_modules_calls_wait(self):
        self.assertEqual(self.outcome("put"), PUT_AFTER_THE_WORK)
        self.assertEqual(self.outcome("get"), GET_AFTER_THE_WORK)

    def test_an_unchanged_program_does_not_wait(self):
        self.assertEqual(self.outcome("nf90_put"), PUT_WITHOUT_A_WAIT)

    def test_a_named_stream_is_all_that_is_waited_for(self):
        self.assertEqual(self.outcome("put", "integer"), PUT_AFTER_THE_WORK)
        self.assertEqual(self.outcome("put", "other"), PUT_WITHOUT_A_WAIT)

    def test_nothing_moves_if_the_wait_fails(self):
        for action in ("put", "get"):
            self.assertEqual(self.outcome(action, SIMGPU_FAIL="cuCtxSynchronize:1+"),
                             Outcome(NC_EIO, False, FIRST_RECORD, OLD))


class KernelsDoNotReachHostMemory(TestCase):
    def test_nothing_waits_by_default(self):
        self.assertEqual(outcome("put"), PUT_WITHOUT_A_WAIT)
        self.assertEqual(outcome("nf90_put"), PUT_WITHOUT_A_WAIT)
        self.assertEqual(outcome("get"), GET_WITHOUT_A_WAIT)

    def test_a_stream_is_named_by_a_pointer_or_an_integer(self):
        for stream in ("pointer", "integer"):
            self.assertEqual(outcome("put", stream), PUT_AFTER_THE_WORK)
            self.assertEqual(outcome("get", stream), GET_AFTER_THE_WORK)

    def test_another_stream_or_a_cleared_one_is_not_waited_for(self):
        for stream in ("other", "cleared"):
            self.assertEqual(outcome("put", stream), PUT_WITHOUT_A_WAIT)


unittest.main()

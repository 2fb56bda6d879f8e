"""A few of the real jobs that bench/real_hangs.py plays in full."""

import pytest

from harness import Case
from stuck_jobs import WAYS, errors, play


@pytest.mark.parallel
class StuckJobs(Case):
    def check(self, way, fault):
        for result in filter(None, play(way, fault, self.out)):
            self.assertEqual(errors(WAYS[way][fault], result), [], result["summary"])
        return result

    def test_a_skipped_send_under_mpirun(self):
        self.assertIn("Did rank 1 skip a send?", self.check("mpirun", "skipped_send")["summary"])

    def test_an_exception_under_torchrun(self):
        result = self.check("torchrun", "exception")
        self.assertEqual(result["crash"]["message"], "the loss is not finite")

    def test_a_lock_in_c_has_its_native_stack(self):
        groups = self.check("c", "lock")["hang"]["stacks"]
        self.assertEqual([(g["ranks"], g["native"]) for g in groups], [([1], True), ([0, 2], True)])
        for group in groups:  # and not in our hooks, which have debug info too
            self.assertTrue(group["where"]["file"].endswith("mpi_deadlock.c"), group)

"""What the job's own threads run for each NCCL and NVTX callback."""

from collections import Counter

import pytest

from harness import BUILD, SANITIZED, Case, events_by_rank, run

NO_SECCOMP = 77


@pytest.mark.parallel
class HotPath(Case):
    def test_no_lock_allocation_or_system_call(self):
        if SANITIZED:
            self.skipTest("the sanitizers make their own")
        for version in (3, 4, 5):
            command = [BUILD / "tests/jobs/plugin_loop", version, 2000, "guarded"]
            done = run(*self.record(*command, config={"channel_timing": True}), status=None)
            if done.returncode == NO_SECCOMP:
                self.skipTest("this kernel filters no system calls")
            self.assertEqual((done.returncode, done.stderr), (0, ""))
            self.assertIn("locks_and_allocations 0\n", done.stdout)
            names = Counter(event["name"] for event in events_by_rank(self.merge(self.out))[0])
            self.assertEqual((names["nccl:allreduce"], names["ncclAllReduce"]), (4000, 2000))

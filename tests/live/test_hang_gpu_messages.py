"""NCCL jobs that hang in a graph's replay, a send or a receive, on the simulated GPU."""

import json

import pytest

from gpu_rig import RELEASES, GpuCase
from harness import ddptrace, kill_group, wait_until

SKIPS = ("fault=absent", "faulty=1", "fault_step=6", "steps=12")


@pytest.mark.parallel
class HangGpuMessages(GpuCase):
    def look(self):
        done = ddptrace("report", "--format=json", "--hang-after=2", self.out, status=None)
        return json.loads(done.stdout or "{}").get("hang") or {}

    def hang(self, settled, *options, config=None, **settings):
        """Waits for the running job's hang to be `settled`."""
        ranks = self.launch(*options, config={"stall_flush_s": 1} | (config or {}), **settings)
        seen = {}

        def is_settled():
            seen.update(self.look())
            return seen and settled(seen)

        wait_until(is_settled, describe=lambda: seen)
        for process in ranks:
            kill_group(process)
        return seen

    def test_a_rank_that_skips_a_replay(self):
        for nccl in RELEASES:
            with self.subTest(nccl):
                hang = self.hang(
                    lambda h: (h["entered_ranks"], h["absent_ranks"]) == ([0, 2], [1]),
                    *SKIPS,
                    "graph_from=2",
                    nccl=nccl,
                )
                self.assertEqual((hang["op"], hang["culprit_ranks"]), ("allreduce", [1]))
                self.assertIn("graph replays of nccl group", hang["group"])

    def test_a_replay_that_all_enter_and_none_finishes(self):
        hang = self.hang(
            lambda h: h["entered_ranks"] == [0, 1, 2],
            "graph_from=2",
            "steps=12",
            env={"RIG_NETWORK_FAILS_AT": 6},
        )
        self.assertEqual((hang["absent_ranks"], hang["culprit_ranks"]), ([], []))

    def test_a_stage_that_stops_sending(self):
        for options, config in (((), {}), ((), {"cupti": False}), (("graph_from=2",), {})):
            with self.subTest(options=options, config=config):
                hang = self.hang(
                    lambda h: h["op"] == "send_recv",
                    *SKIPS,
                    "pipeline=1",
                    *options,
                    ranks=2,
                    config=config,
                )
                self.assertEqual(hang["culprit_ranks"], [1])

    def test_a_rank_that_misses_an_all_to_all(self):
        hang = self.hang(lambda h: h["op"] == "send_recv", *SKIPS, "exchange=loop")
        self.assertEqual(hang["culprit_ranks"], [1])

"""NCCL jobs that hang, on real NCCL and the simulated GPU."""

import json
import re
import signal

import pytest

from gpu_rig import HOOKS_ALONE, RELEASES, GpuCase
from harness import ddptrace, finish, kill_group, report, wait_until

PROMPT = {"stall_flush_s": 1}


class HangGpu(GpuCase):
    def look(self):
        """The report on the running job; empty until it has files."""
        done = ddptrace("report", "--format=json", "--hang-after=2", self.out, status=None)
        return json.loads(done.stdout or "{}")

    def hang(self, *options, settled=lambda result: True, config=PROMPT, **settings):
        """Waits until the running job is seen to hang, and returns the report once it is killed."""
        ranks = self.launch(*options, config=config, **settings)

        def hangs():
            result = self.look()
            return result.get("hang") and not result["missing_ranks"] and settled(result)

        wait_until(hangs, describe=self.look)
        self.assertIsNone(report(self.out, "--hang-after=1h")["hang"])
        for process in ranks:
            process.send_signal(signal.SIGTERM)
        for process in ranks:
            finish(process, -signal.SIGTERM)
        result = report(self.out)
        self.assertEqual((result["verdict"], result["stragglers"]), ("hang", []))
        return result

    def states(self, result):
        return [rank["state"] for rank in result["hang"]["ranks"]]

    @pytest.mark.parallel
    def test_a_rank_that_never_enters(self):
        def flushed(result):
            return result["hang"]["sequence"] == 5 and self.states(result).count("inside") == 2

        options = ("fault=absent", "faulty=1", "fault_step=5", "range=waiting for data")
        for nccl, config in [*((nccl, {}) for nccl in RELEASES), ("newest", HOOKS_ALONE)]:
            with self.subTest(nccl, config=config):
                result = self.hang(*options, nccl=nccl, config=PROMPT | config, settled=flushed)
                hang = result["hang"]
                self.assertEqual((hang["op"], hang["sequence"]), ("allreduce", 5))
                self.assertEqual((hang["absent_ranks"], hang["entered_ranks"]), ([1], [0, 2]))
                self.assertIn('NVTX range "waiting for data"', hang["ranks"][1]["last"])
                self.assertIn("last finished allreduce 4 of", hang["ranks"][1]["last"])
                # Only force frees these from the buffer that holds the hung kernel.
                self.assertEqual(result["collectives"]["matched"], 5)

    @pytest.mark.parallel
    def test_the_absent_rank_is_in_no_range_that_nccl_has_left(self):
        options = ("fault=absent", "faulty=1", "fault_step=5", "bare=1", "split=2")
        for nccl in RELEASES:
            with self.subTest(nccl):
                result = self.hang(
                    *options, nccl=nccl, ranks=4, settled=lambda r: r["hang"]["sequence"] == 5
                )
                self.assertEqual(result["hang"]["absent_ranks"], [1])
                self.assertNotIn("NVTX", result["hang"]["ranks"][1]["last"])

    def assert_not_cleared(self, *options, config=PROMPT, env=None):
        self.launch(*options, ranks=2, config=config, env=env)

        # On a busy host the forced flush can come late enough to show the hang itself.
        told = re.compile("no collective or step in the job's last|The job hangs")
        wait_until(lambda: told.search(self.look().get("summary", "")), describe=self.look)
        self.assertNotIn(self.look()["verdict"], ("balanced", "transfer"))

    def test_a_job_that_is_stuck_in_a_graph_is_not_balanced(self):
        options = ("graph_from=2", "fault=absent", "faulty=1", "fault_step=30", "steps=40")
        self.assert_not_cleared(*options, "kernel_us=10000")

    def test_nor_one_that_is_stuck_while_cupti_is_off(self):
        env = {"RIG_NETWORK_FAILS_AT": 15}
        self.assert_not_cleared("steps=20", "kernel_us=30000", config="light", env=env)

    def test_nor_one_whose_gpus_worked_until_just_before_the_forced_flush(self):
        env = {"RIG_NETWORK_FAILS_AT": 7}
        self.assert_not_cleared("kernels=11", "kernel_us=100000", env=env)

    @pytest.mark.parallel
    def test_light_finds_one_while_cupti_is_off(self):
        options = ("fault=absent", "faulty=1", "fault_step=30", "steps=40")
        result = self.hang(*options, config="light", settled=lambda r: r["hang"]["sequence"] == 30)
        self.assertEqual(self.states(result), ["enqueued", "absent", "enqueued"])

    @pytest.mark.parallel
    def test_with_no_kernel_records_the_enqueues_suffice(self):
        options = ("fault=absent", "faulty=0", "fault_step=3")
        result = self.hang(
            *options, config={"cupti": False}, settled=lambda r: r["hang"]["sequence"] == 3
        )
        self.assertEqual(self.states(result), ["absent", "enqueued", "enqueued"])

    @pytest.mark.parallel
    def test_a_rank_that_misses_the_first_collective_on_nccl_2_26(self):
        options = ("fault=absent", "faulty=1", "fault_step=0")
        result = self.hang(
            *options, nccl="2.26", settled=lambda r: r["hang"]["entered_ranks"] == [0, 2]
        )
        self.assertEqual((result["hang"]["sequence"], result["hang"]["absent_ranks"]), (0, [1]))

    @pytest.mark.parallel
    def test_another_size_is_a_mismatch(self):
        result = self.hang(
            "fault=size",
            "faulty=2",
            "fault_step=4",
            settled=lambda r: r["hang"]["mismatched_ranks"],
        )
        hang = result["hang"]
        self.assertEqual((hang["absent_ranks"], hang["mismatched_ranks"]), ([], [2]))
        self.assertIn("(256.0 KiB); rank 2 with allreduce (128.0 KiB).", result["summary"])

    @pytest.mark.parallel
    def test_all_enter_and_none_finishes(self):
        env = {"RIG_NETWORK_FAILS_AT": 6}
        result = self.hang(env=env, settled=lambda r: self.states(r) == ["inside"] * 3)
        self.assertEqual((result["hang"]["sequence"], result["hang"]["absent_ranks"]), (6, []))
        self.assertIn("suspect the network", result["summary"])

    def test_also_when_the_gpus_had_work_left_at_the_last_call(self):
        result = self.hang(
            "kernel_us=100000",
            env={"RIG_NETWORK_FAILS_AT": 1},
            settled=lambda r: self.states(r) == ["inside"] * 3,
        )
        self.assertEqual((result["hang"]["sequence"], result["hang"]["absent_ranks"]), (1, []))

    @pytest.mark.threads
    @pytest.mark.parallel
    def test_enqueued_is_not_started(self):
        options = ("fault=kernel", "faulty=1", "fault_step=4")
        for settings in (
            {"env": {"RIG_STAMPS_START": 1}},
            {"config": {"cupti": False, "channel_timing": True}},
        ):
            with self.subTest(**settings):
                expected = ["inside", "queued", "inside"]
                result = self.hang(
                    *options, settled=lambda r, e=expected: self.states(r) == e, **settings
                )
                self.assertEqual(result["hang"]["absent_ranks"], [1])

    @pytest.mark.parallel
    @pytest.mark.sanitized
    def test_a_stuck_kernel_is_pointed_out_even_if_no_start_is_known(self):
        options = ("fault=kernel", "faulty=1", "fault_step=4")
        result = self.hang(*options, settled=lambda r: self.states(r) == ["inside"] * 3)
        self.assertEqual(result["hang"]["absent_ranks"], [])
        self.assertRegex(result["summary"], r"Rank 1 .*not finished the kernel spin")

    @pytest.mark.threads
    def test_a_long_pause_that_ends_is_no_hang(self):
        result = self.train("steps=2", "slow=1", "host_ms=2500", config=PROMPT)
        self.assertIsNone(result["hang"])

    def test_a_job_killed_in_mid_stride_is_no_hang(self):
        ranks = self.launch("steps=1000000")
        wait_until(
            lambda: "collectives matched" in ddptrace("report", self.out, status=None).stdout
        )
        wait_until(lambda: report(self.out)["collectives"]["matched"] > 500)
        for process in ranks:
            process.send_signal(signal.SIGKILL)
        for process in ranks:
            kill_group(process)
        self.assertIsNone(report(self.out)["hang"])

    @pytest.mark.parallel
    def test_what_was_unfinished_when_the_profiler_took_over_is_no_hang(self):
        options = ("hand_over=2", "kernel_us=20000", "fault=absent", "faulty=0", "fault_step=8")
        result = self.hang(*options, settled=lambda r: r["hang"]["sequence"] == 8)
        self.assertEqual(result["hang"]["absent_ranks"], [0])

    def test_long_steps_on_a_busy_gpu_are_no_hang_and_stop_being_flushed(self):
        ranks = self.launch("kernels=30", "kernel_us=100000", ranks=2, config=PROMPT)
        wait_until(lambda: "matched" in ddptrace("report", self.out, status=None).stdout)
        wait_until(lambda: report(self.out)["ranks"][0]["steps"] >= 2)
        for process in ranks:
            kill_group(process)
        self.assertIsNone(report(self.out)["hang"])
        result = self.train("steps=5", "slow=1", "host_ms=1500", ranks=2, config=PROMPT)
        self.assertGreaterEqual(result["collectives"]["matched"], 2)

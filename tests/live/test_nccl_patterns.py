"""The right answer for each way of using real NCCL."""

from collections import Counter

import pytest

from gpu_rig import HOOKS_ALONE, RELEASES, GpuCase
from harness import SECOND, ddptrace, named, report

# isort: split
import expected
from expected import of_category

SLOW = ("slow=1", "gpu_ms=80")
WITH_SHRINK = [release for release in RELEASES if release != "2.26"]
VLLM = "_ZN4vllm26cross_device_reduce_1stageIfLi4EEEvPNS_8RankDataE"
DEEP_EP = "_ZN7deep_ep9intranode8dispatchILi8ELi768ELi8192EEEvP4int4"


def operations(result):
    return Counter(row["op"] for row in result["traffic"])


class Patterns(GpuCase):
    def test_a_healthy_job_names_nobody(self):
        for nccl in RELEASES:
            with self.subTest(nccl):
                options = ("ahead=1", "kernel_us=10000", "every_way=1", "split=2")
                result = self.train(*options, ranks=4, nccl=nccl)
                self.assertEqual((result["verdict"], result["warnings"]), ("balanced", []))

    def test_broadcasts_are_recorded_and_nccl_runs_them_as_it_would(self):
        for nccl in (*RELEASES, "2.30"):
            with self.subTest(nccl):
                self.assert_slow(self.train("broadcast=3", *SLOW, nccl=nccl), 1, 48)
                events = self.events()[0]
                expected.check_joins(events)
                names = {event["name"] for event in of_category(events, "kernel")}
                self.assertEqual(
                    any("AllGatherV" in name for name in names), nccl in ("newest", "2.30")
                )

    def test_a_broadcast_that_shares_the_kernel_of_an_allreduce(self):
        for options in ((), ("nonblocking=1",)):
            self.assert_slow(
                self.train("broadcast=1", "fused=1", *options, *SLOW, nccl="2.30"), 1, 36
            )
            expected.check_joins(self.events()[0])

    def test_a_broadcasts_root_waits_for_nobody(self):
        self.train("broadcast=1", *SLOW)
        medians = [
            sorted(e["dur"] for e in events if e["name"] == "nccl:broadcast")[6]
            for _, events in sorted(self.events().items())
        ]
        self.assertEqual([micros > 40000 for micros in medians], [False, False, True])

    @pytest.mark.sanitized
    def test_graphs_get_a_verdict_and_their_operations(self):
        cases = [(nccl, None) for nccl in RELEASES] + [("newest", HOOKS_ALONE)]
        for nccl, config in cases:
            with self.subTest(nccl, config=config):
                options = ("graph_from=2", "split=2", "broadcast=1", "exchange=next", *SLOW)
                result = self.train(*options, ranks=4, nccl=nccl, config=config)
                self.assert_slow(result, 1, 48)
                self.assertEqual(result["sends"], {"matched": 48, "unmatched": 0})
                sizes = {row["bytes"] for row in result["traffic"] if row["op"] == "allreduce"}
                self.assertEqual(sizes, {4096, 262144})

    def test_a_graph_whose_capture_was_not_recorded(self):
        config = {"window": {"first_step": 4}}
        self.assert_slow(self.train("graph_from=2", *SLOW, config=config), 1, 8)

    @pytest.mark.sanitized
    def test_calls_behind_a_graph_over_a_network(self):
        for nccl in RELEASES:
            with self.subTest(nccl):
                result = self.train("graph_from=2", "behind=1", *SLOW, nccl=nccl, apart=True)
                if nccl == "2.26":
                    self.assert_only_warnings(
                        result, "not every rank hears", "not with their launch"
                    )
                    result["warnings"] = []
                self.assert_slow(result, 1, 24)

    def test_launch_blocking_over_a_network(self):
        for nccl in RELEASES:
            with self.subTest(nccl):
                env = {"CUDA_LAUNCH_BLOCKING": 1}
                result = self.train("every_way=1", *SLOW, nccl=nccl, apart=True, env=env)
                self.assert_slow(result, 1, 84)
                expected.check_joins(self.events()[0])

    def test_an_all_to_all_is_one_collective(self):
        cases = [(nccl, "loop", None) for nccl in RELEASES]
        cases += [("newest", "api", None), ("newest", "api", HOOKS_ALONE)]
        for nccl, how, config in [*cases, ("newest", "loop", HOOKS_ALONE)]:
            with self.subTest(nccl, how=how, config=config):
                result = self.train(f"exchange={how}", *SLOW, ranks=4, nccl=nccl, config=config)
                self.assert_slow(result, 1, 24)
                rows = {row["op"]: row["bytes"] for row in result["traffic"]}
                self.assertEqual(rows, {"alltoall": 4 * 262144, "allreduce": 262144})
                self.assertNotIn("stage", result["summary"])
                # No allreduce has taken the kernel that was launched just before it.
                expected.check_joins(self.events()[0])

    @pytest.mark.sanitized
    def test_so_is_each_of_a_graph_and_one_that_nccl_splits(self):
        self.assert_slow(self.train("exchange=loop", "experts=2", "graph_from=2", ranks=4), 2, 36)
        result = self.train("exchange=loop", *SLOW, ranks=4, env={"NCCL_WORK_ARGS_BYTES": 80})
        self.assert_slow(result, 1, 24)
        self.assertGreater(sum("SendRecv" in event["name"] for event in self.events()[0]), 12)

    def test_a_ring_shift_and_a_few_sends_make_no_pipeline_and_no_slow_link(self):
        for option, sends in (("exchange=next", 48), ("metrics=1", 36)):
            with self.subTest(option):
                result = self.train(option, *SLOW, ranks=4)
                self.assert_slow(result, 1, 12)
                self.assertEqual(result["sends"], {"matched": sends, "unmatched": 0})
                self.assertNotIn("stage", result["summary"])

    def test_a_pipeline_of_two_stages(self):
        for nccl in RELEASES:
            with self.subTest(nccl):
                options = ("pipeline=1", "split=2", "ahead=1", "slow=3", "gpu_ms=8")
                result = self.train(*options, ranks=4, nccl=nccl)
                self.assert_slow(result, 3, 24)
                self.assertEqual(result["sends"], {"matched": 192, "unmatched": 0})

    def test_a_pipeline_is_one_at_light_detail_too(self):
        options = ("pipeline=1", "split=2", "ahead=1", "steps=120", "kernels=1", "kernel_us=2000")
        result = self.train(*options, ranks=4, config={"detail": "light"})
        self.assertEqual(named(result), [])
        self.assertIn("bubble", result["summary"])

    def test_a_healthy_pipeline_names_nobody(self):
        result = self.train("pipeline=1", "split=2", "ahead=1", "kernel_us=2000", ranks=4)
        self.assertEqual((result["verdict"], result["warnings"]), ("balanced", []))
        self.assertIn("bubble", result["summary"])

    @pytest.mark.sanitized
    def test_sub_groups_are_told_apart(self):
        for nccl, config in [*((nccl, None) for nccl in RELEASES), ("newest", HOOKS_ALONE)]:
            with self.subTest(nccl, config=config):
                result = self.train("split=2", *SLOW, ranks=4, nccl=nccl, config=config)
                self.assert_slow(result, 1, 36)
                groups = [{key[0] for key in expected.keys_of(e)} for e in self.events().values()]
                self.assertEqual([len(groups[0] & other) for other in groups], [2, 2, 1, 1])

    @pytest.mark.sanitized
    def test_two_shrinks_of_one_communicator(self):
        cases = [(nccl, 0, None) for nccl in WITH_SHRINK]
        for nccl, left_out, config in [*cases, ("newest", 3, None), ("newest", 3, HOOKS_ALONE)]:
            with self.subTest(nccl, left_out=left_out, config=config):
                # On two cores, making them can take long enough to count as a stall.
                config = (config or {}) | {"stall_flush_s": 60}
                result = self.train(f"shrink={left_out}", *SLOW, ranks=4, nccl=nccl, config=config)
                self.assert_slow(result, 1, 36)
                members = sorted(row["members"] for row in result["traffic"])
                self.assertEqual(members, sorted(["0-3", "1-3", "0-2" if left_out else "1-3"]))

    @pytest.mark.sanitized
    def test_the_hooks_know_the_newer_calls(self):
        result = self.train("newer_calls=1", *SLOW, config=HOOKS_ALONE)
        self.assert_slow(result, 1, 48)
        self.assertEqual(operations(result), {"allreduce": 2, "gather": 1, "scatter": 1})

    @pytest.mark.parallel
    def test_the_hooks_promise_no_call_that_nccl_lacks(self):
        for process in self.launch("exchange=api", nccl="2.26", ranks=2):
            self.assertIn("finding ncclAlltoAll", process.communicate()[1])

    def test_other_libraries_kernels_are_collectives(self):
        for name, config in ((VLLM, None), (DEEP_EP, {"detail": "light", "sample_every": 1})):
            with self.subTest(name):
                result = self.train(f"foreign={name}", *SLOW, config=config)
                self.assert_slow(result, 1, 24)
                self.assertLess(
                    result["ranks"][0]["kernel_ns"], result["ranks"][1]["kernel_ns"] / 10
                )

    def test_such_kernels_in_sub_groups_and_graphs(self):
        options = (f"foreign={VLLM}", "meet=2", "split=2", "graph_from=2", *SLOW)
        self.assert_slow(self.train(*options, ranks=4), 1, 60)

    @pytest.mark.sanitized
    def test_users_extend_the_list_when_recording_or_reporting(self):
        options = ("foreign=_Z13my_allreduce2Pf", *SLOW)
        config = {"detail": "light", "sample_every": 1, "comm_kernels": ["other", "my_allreduce"]}
        self.assert_slow(self.train(*options, config=config), 1, 24)
        self.assertEqual(named(self.train(*options)), [])
        self.assert_slow(report(self.out, "--comm-kernel", "my_*reduce"), 1, 24)

    def test_kernels_that_cannot_be_matched_never_leave_a_job_balanced(self):
        name = "_ZN4c10d16symmetric_memory18wait_signal_kernelEPPjiiii"
        for options in (SLOW, ("ahead=1", "kernel_us=10000")):
            result = self.train(f"foreign={name}", *options)
            self.assertEqual(result["verdict"], "inconclusive")
            self.assertIn("inside communication kernels", result["summary"])
            self.assert_warns(result, "12 communication kernels", "::wait_signal_kernel,")

    def test_totals_that_hide_such_a_kernel_never_leave_a_job_balanced(self):
        self.train("foreign=mine", "ahead=1", "kernel_us=10000", config={"detail": "light"})
        result = report(self.out, "--comm-kernel=mine")
        self.assertEqual(result["verdict"], "inconclusive")
        self.assert_warns(result, "summed up", "comm_kernels")


class Stalls(GpuCase):
    STALL = ("fault=stall", "faulty=2", "fault_step=6")

    def assert_stall(self, result, seconds):
        self.assertNotIn(result["verdict"], ("balanced", "inconclusive", "hang"))
        self.assertEqual((result["stall"]["rank"], result["stall"]["step"]), (2, 6))
        self.assertGreater(result["stall"]["wait_ns"], 0.8 * seconds * SECOND)
        self.assertRegex(result["summary"], r"Rank 2 \(.*\) stalled the job for")

    def test_seven_seconds_with_default_settings(self):
        for nccl in RELEASES:
            with self.subTest(nccl):
                result = self.train(*self.STALL, "stall_ms=7000", nccl=nccl)
                self.assert_stall(result, 7)
                self.assertEqual(result["collectives"], {"matched": 12, "unmatched": 0})
                self.assert_only_warnings(result, "flushed by force")
                self.assertLess(max(row["transfer_ns"]["max"] for row in result["traffic"]), 10**6)

    def test_wherever_the_others_wait(self):
        for options in (
            ("ahead=1",),
            ("ahead=1", "steps=300"),
            ("graph_from=2",),
            (f"foreign={VLLM}",),
            ("exchange=loop",),
            ("steps=7",),
        ):
            with self.subTest(options):
                result = self.train(
                    *options, *self.STALL, "stall_ms=3000", config={"stall_flush_s": 1}
                )
                self.assert_stall(result, 3)

    def test_one_whose_times_are_all_lost_still_counts(self):
        for options, config in (
            (("fault=kernel", "faulty=2", "fault_step=6"), {"stall_flush_s": 1}),
            (self.STALL, {"detail": "light", "sample_steps": 5}),
        ):
            with self.subTest(config):
                result = self.train(*options, "stall_ms=3000", "kernel_us=5000", config=config)
                self.assertNotIn(result["verdict"], ("balanced", "rotating", "transfer"))
                text = " ".join(ddptrace("report", self.out).stdout.split())
                self.assertRegex(text, r"[Ss]tep 6, (which is not judged, )?took 3\.\d+ s")

    def test_light_tells_of_one_however_long_the_run(self):
        options = ("fault=stall", "faulty=1", "fault_step=100", "stall_ms=1200", "steps=150")
        result = self.train(*options, "kernel_us=20000", ranks=2, config="light")
        self.assertRegex(result["summary"], r"Step 100, which is not judged, took 1\.\d+ s")

    def test_and_of_one_in_a_job_that_marks_no_steps(self):
        options = ("bare=1", "fault=stall", "faulty=1", "fault_step=100", "stall_ms=3000")
        config = {"detail": "light", "sample_every_s": 1}
        result = self.train(*options, "steps=120", "kernel_us=5000", ranks=2, config=config)
        self.assertNotIn(result["verdict"], ("balanced", "transfer"))
        self.assertRegex(result["summary"], r"(no collective|stalled the job) for 3\.\d+ s")

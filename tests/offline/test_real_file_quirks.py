"""What real files have and the simulator's lack. Each quirk must leave the diagnosis as it was."""

import itertools
import json
import random
import shutil
from collections import defaultdict

from gpusim import Fault, Job, simulate, without_faults
from harness import MS, Case, ddptrace, events_by_rank, load_trace, named, report
from sweeps import for_each

ON_GPU = ("kernel", "gpu_memcpy", "gpu_memset")
INFERRED = "counted as a barrier"


def is_nccl(event):
    return event.get("cat") == "kernel" and "nccl" in event["name"]


def is_launch(event):
    return "LaunchKernel" in event["name"]


def only_kernels(traces):
    """As in traces that are made from a framework's own timers."""
    for events in traces:
        events[:] = [e for e in events if e.get("cat") in ON_GPU or "ProfilerStep" in e["name"]]


def overlap(traces):
    """Each kernel seems to end up to 0.15 ms late."""
    rng = random.Random(1)
    for events in traces:
        for event in events:
            if event.get("cat") == "kernel":
                event["dur"] += rng.uniform(50, 150)


def hide_waits(traces):
    """Each collective is timed only from the last arrival on."""
    collectives = defaultdict(list)
    for events in traces:
        for event in filter(is_nccl, events):
            collectives[event["args"]["Process Group Name"], event["args"]["Seq"]].append(event)
    for calls in collectives.values():
        start = max(call["ts"] for call in calls) + 20
        for call in calls:
            call["ts"], call["dur"] = start, call["ts"] + call["dur"] - start


def shift_gpu(*offsets_us, ppm=0):
    """The ranks take the offsets in turn."""

    def edit(traces):
        for events, offset in zip(traces, itertools.cycle(offsets_us)):
            on_gpu = [event for event in events if event.get("cat") in ON_GPU]
            first = min(event["ts"] for event in on_gpu)
            for event in on_gpu:
                event["ts"] += offset + (event["ts"] - first) * ppm / 1e6
                event["dur"] *= 1 + ppm / 1e6

    return edit


def lose_launches(share, ranks=None):
    def edit(traces):
        rng = random.Random(2)
        for rank, events in enumerate(traces):
            if ranks is None or rank in ranks:
                events[:] = [e for e in events if not is_launch(e) or rng.random() >= share]

    return edit


def forget_owners(traces):
    for events in traces:
        for event in events:
            event["args"].pop("External id", None)


def causes(result):
    return {straggler["rank"]: straggler["cause"] for straggler in result["stragglers"]}


def fixed_step(result):
    return result["what_if"]["step_without_stragglers_ns"]


class Quirks(Case):
    def judge(self, run, *edits):
        """Each edit changes a list of the ranks' events in place."""
        shutil.rmtree(self.out, ignore_errors=True)
        run.write(self.out)
        paths = [self.out / f"rank{rank}.json" for rank in range(run.job.ranks)]
        traces = [json.loads(path.read_text()) for path in paths]
        for edit in edits:
            edit([trace["traceEvents"] for trace in traces])
        for path, trace in zip(paths, traces):
            path.write_text(json.dumps(trace))
        return report(self.out)

    def check(self, job, *edits, error=0.02):
        result = self.judge(simulate(job), *edits)
        self.assertEqual(causes(result), {fault.rank: fault.cause for fault in job.faults})
        truth = simulate(without_faults(job)).step_ns()
        self.assertAlmostEqual(fixed_step(result) / truth, 1, delta=error)
        return result


class Overlaps(Quirks):
    @for_each({"with launches": [overlap], "without": [overlap, only_kernels]})
    def test_tasks_that_overlap_slightly_still_depend_on_each_other(self, edits):
        for layout in ("pipeline", "tp"):
            with self.subTest(layout):
                fault = Fault(0, "compute", 0.8)
                self.check(Job(layout, 4, compute_ms=2000, host_share=0.05, faults=[fault]), *edits)

    def test_a_stage_that_leaves_a_collective_late_is_not_taken_for_a_wrong_clock(self):
        def leave_late(traces):
            for events in traces[:2]:
                for event in filter(is_nccl, events):
                    event["dur"] += 20_000 * (event["args"].get("Group size") == 8)

        job = Job("pipeline", 8, stages=4, norm_group="world", compute_ms=500, host_names=False)
        result = self.judge(simulate(job), leave_late)
        self.assertEqual(result["sends"]["unmatched"], 0)
        self.assertLess(max(abs(rank["clock"]["offset_ns"]) for rank in result["ranks"]), MS)


class UnrecordedWaits(Quirks):
    JOB = {"buckets": 1, "layers": 1, "host_share": 0.05}

    def test_ranks_that_idle_until_the_slowest_is_done_are_waiting_for_it(self):
        job = Job(faults=[Fault(2, "compute", 0.8)], **self.JOB)
        recorded = self.check(job, only_kernels)
        hidden = self.check(job, only_kernels, hide_waits)
        self.assertNotIn(INFERRED, str(recorded["warnings"]))
        self.assertIn(INFERRED, str(hidden["warnings"]))
        for before, after in zip(recorded["ranks"], hidden["ranks"]):
            for part in ("exposed_wait_ns", "idle_ns"):
                self.assertAlmostEqual(
                    before["breakdown"][part], after["breakdown"][part], delta=MS / 5
                )

    def test_ranks_that_are_slow_by_turns_do_not_get_their_peers_named(self):
        job = Job(ranks=8, steps=16, rotating=0.8, rotating_cause="compute", **self.JOB)
        result = self.judge(simulate(job), only_kernels, hide_waits)
        self.assertEqual((result["verdict"], named(result)), ("rotating", []))

    @for_each(["ddp", "tp", "fsdp", "pipeline"])
    def test_a_late_host_is_not_cleared(self, layout):
        def delay_calls(traces):
            """Rank 1 idles before its calls, and its peers' traces show their wait for it."""
            for event in traces[1]:
                if event.get("cat") == "kernel" and not is_nccl(event):
                    event["dur"] /= 2

        job = Job(layout, faults=[Fault(1, "compute", 0.8)], host_share=0.05)
        result = self.judge(simulate(job), only_kernels, delay_calls)
        self.assertEqual(named(result), [1])
        self.assertNotIn(INFERRED, str(result["warnings"]))


def slow_jobs():
    """One of each layout. The hosts of the last two never synchronise, and fill their queues."""
    return {
        "ddp": Job("ddp", faults=[Fault(2, "input", 0.4)]),
        "tp": Job("tp", faults=[Fault(0, "host", 0.4)], blocking_copy=True),
        "fsdp": Job("fsdp", faults=[Fault(1, "compute", 0.4)], sync=0, steps=14),
        "pipeline": Job("pipeline", faults=[Fault(3, "workload", 0.4)], sync=0, fused_p2p=True),
    }


class GpuClocks(Quirks):
    @for_each(slow_jobs())
    def test_an_offset_from_the_host_changes_nothing(self, job):
        run = simulate(job)
        right = self.check(job)
        for offsets in ([30], [-30], [200], [-1000], [3000], [-3000], [900, -2000, 50, -300]):
            with self.subTest(offsets):
                result = self.judge(run, shift_gpu(*offsets))
                self.assertEqual(causes(result), causes(right))
                self.assertAlmostEqual(fixed_step(result) / fixed_step(right), 1, delta=0.005)
                for before, after in zip(right["ranks"], result["ranks"]):
                    self.assertAlmostEqual(before["wait_ns"], after["wait_ns"], delta=MS)

    def test_drift_is_followed(self):
        self.check(slow_jobs()["tp"], shift_gpu(-500, 700, ppm=2000), error=0.01)

    def test_a_synchronisation_that_returns_late_is_no_offset(self):
        def return_late(traces):
            for event in traces[1]:
                if event["name"] == "cudaDeviceSynchronize":
                    event["dur"] += 8000

        run = simulate(slow_jobs()["fsdp"])
        self.assertEqual(self.judge(run, return_late)["findings"], self.judge(run)["findings"])

    def test_the_timeline_keeps_the_times_of_the_files(self):
        self.judge(simulate(Job(ranks=2, steps=4)), shift_gpu(1000))
        merged = self.folder / "merged.json"
        ddptrace("merge", self.out, "-o", merged)

        def first_lag(events):
            slices = [event for event in events if event["ph"] == "X"]
            kernel = min(event["ts"] for event in slices if event.get("cat") == "kernel")
            return kernel - min(event["ts"] for event in slices if is_launch(event))

        original = load_trace(self.out / "rank0.json")["traceEvents"]
        self.assertAlmostEqual(
            first_lag(events_by_rank(load_trace(merged))[0]), first_lag(original), delta=0.01
        )


class LostLaunches(Quirks):
    @for_each(slow_jobs())
    def test_operators_stand_in_for_them(self, job):
        for share, ranks in ((0.05, None), (0.3, None), (0.7, None), (1, [0, 1]), (1, [2, 3])):
            with self.subTest(share=share, ranks=ranks):
                self.check(job, lose_launches(share, ranks))

    @for_each({name: slow_jobs()[name] for name in ("ddp", "tp")})
    def test_without_operator_ids_their_neighbours_place_them(self, job):
        for share in (0.05, 0.3, 0.7):
            with self.subTest(share):
                self.check(job, lose_launches(share), forget_owners, shift_gpu(500))

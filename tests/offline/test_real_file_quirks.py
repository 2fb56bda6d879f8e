"""What real files have and the simulator's lack. Each quirk must leave the diagnosis as it was."""

import json
import random
import shutil
from collections import defaultdict

from gpusim import Fault, Job, simulate, without_faults
from harness import MS, Case, named, report
from sweeps import for_each

ON_GPU = ("kernel", "gpu_memcpy")
INFERRED = "counted as a barrier"


def is_nccl(event):
    return event.get("cat") == "kernel" and "nccl" in event["name"]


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

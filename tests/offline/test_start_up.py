"""Profilers that open at different times are nobody's fault."""

import json
from decimal import Decimal
from itertools import product

from gpusim import Fault, Job, plain_job, simulate
from harness import MS, SECOND, TRACES, Case, column, load_trace, named, needs_shared, report
from rank_files import STEP, RankFile


def start_marks_late(folder, delays):
    """The simulator opens the first step's mark before its delay. Here it opens after."""
    for path in folder.iterdir():
        trace = json.loads(path.read_text())
        delay = delays(trace["distributedInfo"]["rank"]) / 1000
        events = [e for e in trace["traceEvents"] if e["ph"] == "X"]
        halfway = min(e["ts"] for e in events) + delay / 2
        opened = min(e["ts"] for e in events if e["ts"] >= halfway)
        for event in trace["traceEvents"]:
            early = max(opened - event.get("ts", opened), 0)
            event.update({"ts": opened} if early else {})
            event.update({"dur": max(event["dur"] - early, 0)} if "dur" in event else {})
        path.write_text(json.dumps(trace))


def open_early(source, target, lead_us):
    """Each rank starts `lead_us(rank)` earlier, and waits for it in its first collective."""
    target.mkdir()
    for path in source.glob("*.json*"):
        trace = load_trace(path)
        rank = trace["distributedInfo"]["rank"]
        events = [e for e in trace["traceEvents"] if e["ph"] != "M" and "ts" in e]
        calls = [e for e in events if e.get("cat") == "kernel" and "ccl" in e["name"]]
        calls = calls or [e for e in events if e["name"].startswith("gloo:")]
        first = min(calls, key=lambda e: e["ts"])
        moment = first["ts"] + Decimal(first["dur"]) * 999 / 1000
        for event in events:
            if event["ts"] < moment:
                if "dur" in event and event["ts"] + event["dur"] > moment:
                    event["dur"] += lead_us(rank)
                event["ts"] -= lead_us(rank)
        (target / f"rank{rank}.json").write_text(json.dumps(trace, default=float))
    return target


class StartUp(Case):
    def judge(self, job, apart, marks_open_late, slow_rank=None):
        def delays(rank):
            return rank * apart

        job.delay = lambda rank, step: delays(rank) * (step == 0)
        if slow_rank is not None:
            job.faults = [Fault(slow_rank, "compute", 25 * MS / simulate(job).step_ns())]
        folder = self.folder / str(len(list(self.folder.iterdir())))
        simulate(job).write(folder)
        if marks_open_late:
            start_marks_late(folder, delays)
        return report(folder)

    def assert_no_start_up(self, result, longest_step):
        self.assertLess(max(column(result, "wait_ns")), 10 * longest_step)
        self.assertLess(max(column(result, "uncertainty_ns")), MS / 5)
        for rank in result["ranks"]:
            self.assertLess(rank["breakdown"]["step_ns"], longest_step)

    def test_a_healthy_job_stays_balanced(self):
        shapes = [("tp", 4, None), ("tp", 8, 4), ("ddp", 4, None), ("fsdp", 4, None)]
        for (layout, ranks, tp), steps, marks in product(
            shapes, (1, 2, 3, 12), ("early", "late", None)
        ):
            # Gradients are reduced beside the backward pass, which start-up then shifts as a whole.
            if (tp or layout == "ddp") and steps <= (1 if marks else 2):
                continue
            with self.subTest(layout=layout, tp=tp, steps=steps, marks=marks):
                shape = {"tensor_parallel": tp, "step_marks": bool(marks), "transfer_share": 0.05}
                result = self.judge(Job(layout, ranks, steps, **shape), 2 * SECOND, marks == "late")
                self.assertEqual(result["verdict"], "balanced")
                self.assert_no_start_up(result, 120 * MS)

    def test_nobody_is_blamed_if_start_up_reaches_every_collective(self):
        result = self.judge(Job("ddp", 4, 1), 2 * SECOND, True)
        self.assertEqual((result["verdict"], named(result)), ("inconclusive", []))
        self.assert_warns(result, "start at different times", "more steps")

    def test_a_straggler_is_still_named(self):
        shapes = [("tp", 1), ("tp", 2), ("fsdp", 1), ("ddp", 2), ("ddp", 3), ("ddp", 12)]
        for (layout, steps), culprit in product(shapes, (0, 3)):
            with self.subTest(layout=layout, steps=steps, culprit=culprit):
                result = self.judge(Job(layout, 4, steps), 2 * SECOND, True, culprit)
                self.assertEqual(named(result), [culprit])
                self.assert_no_start_up(result, 150 * MS)

    def test_a_tenth_of_a_second_is_start_up_too_in_a_short_trace(self):
        for steps, late in (1, True), (2, False), (3, True):
            with self.subTest(steps=steps):
                result = self.judge(Job("tp", 4, steps, transfer_share=0.05), 50 * MS, late)
                self.assertEqual(result["verdict"], "balanced")

    def test_a_rank_that_starts_every_step_seconds_late_is_a_straggler(self):
        simulate(plain_job(steps=3, delay=lambda rank, step: 2 * SECOND * (rank == 1))).write(
            self.out
        )
        result = report(self.out)
        self.assertEqual((named(result), result["steps"]["judged"]), ([1], 3))

    def test_a_recording_of_three_steps_is_not_judged_by_its_first(self):
        for rank in range(4):
            file = RankFile(rank, 4)
            file.add(STEP, 0, 6100 * MS, 0)
            for call in range(12):
                end = 6.025 + call / 40
                file.call(call, end - 0.001 if call else 2 * rank + 0.024, end)
            for step in 1, 2:
                file.add(STEP, 6 + step / 10, 100 * MS, step)
            file.end(6.3, signal=0)
            file.write(self.out)
        result = report(self.out)
        self.assertEqual((result["verdict"], result["steps"]["warm_up"]), ("balanced", 1))

    @needs_shared
    def test_real_traces_keep_their_answers(self):
        culprits = {"megatron-tp8": {0, 6}, "resnet-ddp4-rccl": {3}, "gloo-slow-input": {2}}
        for name in *culprits, "gloo-healthy":
            with self.subTest(name):
                before = report(TRACES / name)
                after = report(
                    open_early(TRACES / name, self.folder / name, lambda r: r * 3 % 4 * 2_000_000)
                )
                self.assertLessEqual(culprits.get(name, set()), set(named(after)))
                self.assertLessEqual(set(named(after)), set(named(before)))
                self.assertEqual(after["verdict"], before["verdict"])
                self.assertLess(max(column(after, "wait_ns")), 1.1 * max(column(before, "wait_ns")))

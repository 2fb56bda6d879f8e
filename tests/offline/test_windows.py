"""What lies before and between a profiler's windows, and what only looks as if it did."""

import json
import shutil

from gpusim import Job, simulate
from harness import MS, Case, report
from rank_files import DETAIL, RankFile
from sweeps import for_each

OFF, FULL = 0, 2


class Windows(Case):
    def traces_of(self, job):
        shutil.rmtree(self.out, ignore_errors=True)
        self.run_ = simulate(job)
        self.run_.write(self.out)
        return {path: json.loads(path.read_text()) for path in self.out.iterdir()}

    def report_on(self, traces):
        for path, trace in traces.items():
            path.write_text(json.dumps(trace))
        return report(self.out)


class EarlyKernels(Windows):
    """The hosts run far ahead, so a window opens on kernels with no launch and no arguments."""

    def report_without_arguments(self, **settings):
        job = Job(sync=0, host_share=0.1, queue_steps=3, early_kernels=True, **settings)
        job.windows = dict.fromkeys(range(job.ranks), range(6, job.steps))
        traces, early = self.traces_of(job), 0
        for trace in traces.values():
            events = trace["traceEvents"]
            launched = {e["args"]["correlation"] for e in events if "Launch" in e["name"]}
            for event in events:
                if "SendRecv" in event["name"] and event["args"]["correlation"] not in launched:
                    event["args"] = {key: event["args"][key] for key in ("stream", "correlation")}
                    early += 1
        self.assertGreater(early, 10 * job.ranks)
        return self.report_on(traces)

    @for_each([False, True])
    def test_sends_and_receives_are_not_taken_for_collectives(self, fused):
        result = self.report_without_arguments(
            layout="pipeline", ranks=4, stages=4, steps=14, microbatches=8, fused_p2p=fused
        )
        self.assertEqual(result["findings"][0]["kind"], "pipeline_bubble")
        # One allreduce a step, of which the launch queue holds three or four.
        self.assertLessEqual(max(rank["collectives"] for rank in result["ranks"]), 8 + 4)

    def test_all_to_alls_stay_collectives(self):
        result = self.report_without_arguments(steps=14, experts=True)
        self.assertEqual(result["sends"], {"matched": 0, "unmatched": 0})
        self.assertGreater(result["collectives"]["matched"], 9 * (12 + 3))


class WithoutMarks(Windows):
    @for_each([20, 5000])
    def test_the_time_between_two_windows_is_no_step(self, gap_ms):
        traces = self.traces_of(Job(step_marks=False))
        for path, trace in list(traces.items()):
            later = traces[path.with_suffix(".later.json")] = json.loads(json.dumps(trace))
            for event in later["traceEvents"][1:]:
                event["ts"] += (10 * self.run_.step_ns() // MS + gap_ms) * 1000
                for key in {"correlation", "Seq"} & set(event["args"]):
                    event["args"][key] += 1_000_000
        result = self.report_on(traces)
        self.assertGreater(result["steps"]["judged"], 15)
        self.assertAlmostEqual(result["what_if"]["step_ns"], self.run_.step_ns(), delta=MS / 2)

    @for_each({"from_midway": range(12, 21), "now_and_then": range(3, 21, 5)})
    def test_steps_in_which_all_ranks_idle_are_judged(self, slow_steps):
        job = Job(steps=21, step_marks=False, delay=lambda _, step: 150 * MS * (step in slow_steps))
        result = self.report_on(self.traces_of(job))
        self.assertEqual(result["steps"]["judged"], 20)
        self.assertAlmostEqual(result["what_if"]["step_ns"] / self.run_.step_ns(), 1, delta=0.05)

    def test_the_time_in_which_recording_was_off_is_no_step(self):
        for rank in range(2):
            file = RankFile(rank, 2)
            for step in [*range(20), *range(50, 70)]:
                if step == 50:
                    file.add(DETAIL, 2, OFF)
                    file.add(DETAIL, 5, FULL)
                file.call(step, step / 10 + 0.09, step / 10 + 0.099)
            file.end(7, signal=0)
            file.write(self.out)
        self.assertAlmostEqual(report(self.out)["what_if"]["step_ns"], 100 * MS, delta=MS)

"""The simulator and the grading, on which every figure of accuracy rests."""

import math
import statistics
import unittest
from dataclasses import replace

from gpusim import Fault, Job, Noise, simulate, without_faults
from gpusim.noise import wander
from gpusim.programs import KERNEL
from harness import MS
from scoring import Grade

NOISY = Job(noise=Noise(pause_chance=0.3, drift=0.02, rank_drift=0.01))


def kernel_times(run):
    rows = (row for line in run.timelines for step in line.rows.values() for row in step)
    return [end - start for op, *_, start, end in rows if op.kind == KERNEL and not op.added]


def step_ms(job, *put_right):
    return simulate(replace(job, put_right=put_right)).step_ns() / MS


class Truth(unittest.TestCase):
    def test_noise_has_its_deviation_its_correlation_and_heavy_tails(self):
        job = Job(steps=20_000, noise=Noise(deviation=0.04, correlation=0.6, freedom=5))
        series = [math.log(factor) for factor in wander(job, 0.04).values()]
        variance = statistics.pvariance(series)
        lagged = statistics.fmean(a * b for a, b in zip(series, series[1:]))
        self.assertAlmostEqual(math.sqrt(variance), 0.04, delta=0.002)
        self.assertAlmostEqual(lagged / variance, 0.6, delta=0.03)
        # Normal noise would have one such step.
        self.assertGreater(sum(abs(value) > 4 * 0.04 for value in series), 15)

    def test_a_fault_shifts_no_other_draw(self):
        healthy = kernel_times(simulate(without_faults(NOISY)))
        for fault in (Fault(1, "host", variant="gc"), Fault(2, "workload"), Fault(0, "input")):
            self.assertEqual(kernel_times(simulate(replace(NOISY, faults=[fault]))), healthy)

    def test_a_bubble_costs_what_the_formula_says(self):
        nothing_else = ("exposed_transfer", "launch", "input", "jitter")
        for schedule in ("1f1b", "gpipe"):
            job = Job("pipeline", 4, stages=4, microbatches=6, schedule=schedule, copy_share=1e-4)
            without = step_ms(job, *nothing_else, "pipeline_bubble")
            self.assertAlmostEqual(without, job.compute_ms, delta=0.2)
            # The optimizer's kernels, a twentieth or so, have no bubble.
            self.assertAlmostEqual(step_ms(job, *nothing_else) / without, 1 + 3 / 6, delta=0.05)

    def test_each_thing_put_right_gains_its_own_time(self):
        job = Job("tp", 2, host_share=0.05, loader_share=0.4, transfer_share=0.2, jitter=0)
        self.assertAlmostEqual(step_ms(job) - step_ms(job, "input"), 20, delta=0.3)
        self.assertAlmostEqual(step_ms(job) - step_ms(job, "exposed_transfer"), 10, delta=0.6)
        job = Job(host_share=2, transfer_share=0.001, loader_share=0.1)
        self.assertGreater(step_ms(job), 105)
        self.assertAlmostEqual(step_ms(job, "launch"), 55, delta=1)


def finding(kind, ranks, gain=20):
    bounds = {"gain_low_ns": gain - 2, "gain_high_ns": gain + 2}
    return {"kind": kind, "ranks": ranks, "cause": None, "gain_ns_per_step": gain, **bounds}


def grade(kind, *findings, stragglers=()):
    truth = {"kind": kind, "answers": [[1], [1, 3]], "gain_ns": 20, "step_ns": 100}
    result = Grade(truth, {"findings": list(findings), "stragglers": list(stragglers)})
    return result.right, result.error, result.covered


class Grading(unittest.TestCase):
    def test_only_the_first_finding_with_the_right_kind_and_ranks_is_right(self):
        kind = "slow_link"
        self.assertEqual(grade(kind, finding(kind, [1, 3], 21)), (True, 0.01, True))
        self.assertEqual(grade(kind, finding(kind, [1], 15)), (True, -0.05, False))
        self.assertEqual(grade(kind, finding("launch", []), finding(kind, [1])), (False, 0, True))
        for findings in ([], [finding(kind, [3])], [finding("stall", [1])]):
            self.assertEqual(grade(kind, *findings), (False, None, None))

    def test_a_healthy_job_may_have_findings_that_blame_no_rank(self):
        self.assertTrue(grade("healthy", finding("launch", []))[0])
        self.assertFalse(grade("healthy", finding("launch", []), finding("stall", [0]))[0])
        self.assertFalse(grade("healthy", stragglers=[{"rank": 0, "cause": "host"}])[0])

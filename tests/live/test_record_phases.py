"""Checkpoints, evaluation, compiling and named spans of an unchanged PyTorch script."""

import pytest

from harness import JOBS, TORCH_PYTHON, Case, events_by_rank, finish, report, run

JOB = [TORCH_PYTHON, JOBS / "torch_phases.py"]
LOOP = {"forward", "backward", "optimizer", "garbage collection"}


def overlap(one, other):
    return one["ts"] < other["ts"] + other["dur"] and other["ts"] < one["ts"] + one["dur"]


class Phases(Case):
    @pytest.mark.parallel
    def test_each_is_drawn_and_the_job_is_as_it_was(self):
        plain = self.background(*JOB, "every_phase", self.folder / "plain")
        recorded = run(*self.record(*JOB, "every_phase", self.folder / "recorded"))
        self.assertEqual(recorded.stdout, finish(plain).stdout)
        self.assertEqual(report(self.out)["warnings"], [])
        events = events_by_rank(self.merge(self.out))[0]
        phases = sorted((e for e in events if e["cat"] == "phase"), key=lambda event: event["ts"])
        rare = [event for event in phases if event["name"] not in LOOP]
        self.assertEqual(
            [event["name"] for event in rare[:7]],
            [
                "evaluation",
                "checkpoint",
                "checkpoint",
                'a "name"',
                "decorated",
                "compile",
                "recompile",
            ],
        )
        self.assertTrue(overlap(rare[0], rare[1]))
        self.assertRegex(rare[6]["args"]["detail"], "^0/1: .*size mismatch")
        forwards = [event for event in phases if event["name"] == "forward"]
        self.assertFalse([1 for one in forwards for pause in rare[:3] if overlap(one, pause)])

    def test_a_periodic_checkpoint_is_the_cause_without_stacks(self):
        for detail in ("full", "light"):
            with self.subTest(detail):
                self.mpirun(2, *JOB, "saves_on_rank_0", config={"detail": detail, "stack_hz": 0})
                stall = report(self.out)["findings"][0]
                self.assertEqual(
                    (stall["kind"], stall["ranks"], stall["cause"]), ("stall", [0], "checkpoint")
                )

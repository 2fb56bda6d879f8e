"""Real PyTorch jobs whose report must name a line of code, or a busy core."""

import os

import pytest

import real_jobs
from harness import Case, report
from real_places import expected, found, play


class RealPlaces(Case):
    def check(self, fault, launcher, preset):
        result = report(play(self.out, fault, launcher, preset))
        self.assertEqual(found(result), expected(fault), result["summary"])

    def test_a_slow_call(self):
        self.check("slow_call", "torchrun", "light")

    def test_a_periodic_checkpoint(self):
        self.check("checkpoint", "mpirun", "light")

    @pytest.mark.sanitized
    def test_a_slow_getitem_in_a_worker(self):
        self.check("slow_getitem", "mpirun", "full")

    def test_a_thread_that_holds_the_gil(self):
        self.check("gil_hog", "mpirun", "full")

    def test_a_core_shared_with_busy_processes(self):
        if not {0, 1} <= os.sched_getaffinity(0):
            self.skipTest("needs cores 0 and 1")
        self.check("busy_core", "mpirun", "full")

    def test_a_pause_on_a_gpu_in_steps_that_light_detail_does_not_sample(self):
        if reason := real_jobs.obstacle("rig", "stall"):
            self.skipTest(reason)
        real_jobs.play(self.out, "rig", ["rare_stall"], preset="light")
        result = report(self.out / "rare_stall")
        self.assertEqual(
            (found(result) or ())[:3], ("stall", "host", "rare_stall"), result["summary"]
        )

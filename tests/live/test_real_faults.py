"""Real PyTorch on gloo and the rig, with faults so large that a busy machine cannot mask them."""

import pytest

from harness import JOBS, TORCH_PYTHON, Case, named, report
from real_jobs import FAULTS, RANKS_BY_KIND, WAYS, obstacle, play, run_job
from scoring import causes

LARGE = ("--steps", 10, "--times", 10)


class RealFaults(Case):
    def diagnose(self, way, fault):
        result = report(run_job(self.folder / f"{way}-{fault}", way, fault, *LARGE))
        what_if = result["what_if"]
        self.assertLess(what_if["step_without_stragglers_ns"], what_if["step_ns"])
        return result

    def test_each_fault_recorded_and_profiled(self):
        for way in WAYS:
            for fault, cause in FAULTS.items():
                if cause:
                    with self.subTest(way=way, fault=fault):
                        self.assertEqual(causes(self.diagnose(way, fault)), {1: cause})

    def test_a_recorded_pause_inside_forward_is_no_compute(self):
        (straggler,) = self.diagnose("recorded", "pause_in_forward")["stragglers"]
        first = straggler["evidence"][0]
        self.assertEqual(
            (straggler["cause"], first["kind"], first["name"]), ("host", "off_cpu", "forward")
        )

    def test_recorded_garbage_collection(self):
        result = report(run_job(self.out, "recorded", "collection", "--steps", 8, "--times", 3))
        self.assertEqual(causes(result), {1: "host"})
        self.assertEqual(result["stragglers"][0]["detail"], "garbage_collection")

    @pytest.mark.sanitized
    def test_a_pipeline_passes_blame_to_its_slow_stage(self):
        self.mpirun(3, TORCH_PYTHON, JOBS / "torch_pipeline.py", 1)
        result = report(self.out)
        self.assertEqual(named(result), [1])
        # Steps, microbatches, and four routes.
        self.assertEqual(result["sends"], {"matched": 12 * 3 * 4, "unmatched": 0})
        self.assertEqual(result["findings"][0]["kind"], "pipeline_stage")


class FirstFindings(Case):
    def assert_each_comes_first(self, way, *kinds):
        play(self.out, way, kinds, "--times", 3)
        for kind in kinds:
            with self.subTest(kind=kind):
                result = report(self.out / kind)
                first = [(each["kind"], each["ranks"]) for each in result["findings"][:1]]
                self.assertEqual(first, [(kind, RANKS_BY_KIND[kind])], result["summary"])

    def test_recorded_on_gloo(self):
        self.assert_each_comes_first("recorded", "input", "gc", "imbalance", "stall", "slowdown")

    def test_recorded_on_the_rig(self):
        if reason := obstacle("rig", "launch"):
            self.skipTest(reason)
        self.assert_each_comes_first("rig", "launch", "slow_link")

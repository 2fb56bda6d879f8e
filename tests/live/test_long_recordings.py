"""Real recordings get the same answer in windows of steps as whole."""

import json

from gpu_rig import GpuCase
from harness import BUILD, Case, column, ddptrace, named
from sweeps import for_each

RING = BUILD / "tests/jobs/mpi_ring"


def in_windows(case, kilobytes):
    whole, result = (
        json.loads(
            ddptrace("report", "--format=json", case.out, env={"DDPTRACE_WINDOW_KB": size}).stdout
        )
        for size in (10**6, kilobytes)
    )
    case.assertGreater(result["steps"]["windows"], 2)
    case.assertEqual(result["unsampled_steps"], whole["unsampled_steps"])
    # A buffered send can be over more than a margin before its receive starts.
    for key in ("collectives", "sends"):
        matched = whole[key]["matched"]
        case.assertAlmostEqual(result[key]["matched"], matched, delta=2 + matched / 20, msg=key)
    for key in ("collectives", "steps"):
        case.assertEqual(column(result, key), column(whole, key), key)
    return result, whole


class OverMpi(Case):
    @for_each(["shift", "halo"])
    def test_a_ring_with_no_step_marks(self, pattern):
        self.mpirun(3, RING, pattern, 2100, 100, 1, 2000, 64)
        self.assertEqual(named(in_windows(self, 128)[0]), [1])


class OnTheRig(GpuCase):
    def test_light_detail(self):
        config = {"detail": "light", "sample_steps": 5, "sample_every": 12}
        self.train("steps=150", "ahead=1", "slow=1", "gpu_ms=6", config=config)
        self.assertEqual(named(in_windows(self, 16)[0]), [1])

    def test_a_pipeline_whose_hosts_run_far_ahead(self):
        self.train("pipeline=1", "split=2", "ahead=1", "steps=60", "kernels=1", ranks=4)
        ours, theirs = (
            [step["compute_ns"] for step in column(report, "breakdown")]
            for report in in_windows(self, 16)
        )
        for own, other in zip(ours, theirs):
            self.assertAlmostEqual(own, other, delta=other / 20)

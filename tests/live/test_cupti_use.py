"""When CUPTI is on, and living beside its other clients."""

import re

import pytest

from gpu_rig import GpuCase
from harness import column, named

COUNTING = {"RIG_COUNT_TRACED": 1}
KERNELS_IN_A_STEP = 5


class CuptiUse(GpuCase):
    def traced(self):
        """How many kernels the simulated CUPTI saw on each rank."""
        return [int(re.search(r"CUPTI traced (\d+)", printed)[1]) for printed in self.printed]

    @pytest.mark.threads
    @pytest.mark.sanitized
    def test_light_samples_the_same_steps_everywhere_and_finds_the_rank_and_cause(self):
        options = ("steps=420", "ahead=1", "slow=1", "gpu_ms=6")
        result = self.train(*options, config="light", env=COUNTING)
        self.assertEqual(self.traced(), [30 * KERNELS_IN_A_STEP] * 3)
        self.assert_slow(result, 1, 30)
        self.assertEqual((result["unsampled_steps"], column(result, "steps")), (390, [420] * 3))
        for events in self.events().values():
            steps = {e["args"]["step"] for e in events if e["cat"] == "ddptrace.total"}
            self.assertEqual(steps, {step for step in range(420) if step % 200 < 10})

    def test_light_names_nobody_in_a_healthy_job(self):
        config = {"detail": "light", "sample_every": 30}
        result = self.train("steps=70", "ahead=1", "kernel_us=5000", config=config)
        self.assertEqual((result["verdict"], result["warnings"]), ("balanced", []))

    def test_light_samples_by_the_clock_where_no_step_is_marked(self):
        config = {"detail": "light", "sample_every_s": 2, "sample_steps": 50}
        options = ("bare=1", "steps=200", "slow=1", "gpu_ms=30")
        result = self.train(*options, config=config, env=COUNTING)
        self.assertLess(max(self.traced()), 0.7 * 200 * KERNELS_IN_A_STEP)
        self.assertEqual(named(result), [1])

    @pytest.mark.parallel
    def test_it_is_off_outside_a_window(self):
        window = {"first_step": 4, "last_step": 6}
        self.train("steps=40", config={"window": window}, env=COUNTING)
        self.assertEqual(self.traced(), [3 * KERNELS_IN_A_STEP] * 3)

    @pytest.mark.sanitized
    def test_it_is_off_once_the_file_is_full(self):
        options = ("steps=3000", "kernels=500", "kernel_us=0")
        config = {"max_file_mb": 1, "drop_oldest": False}
        result = self.train(*options, ranks=1, config=config, env=COUNTING)
        self.assert_warns(result, "max_file_mb")
        self.assertLess(self.traced()[0], 3000 * 500 * 0.9)

    @pytest.mark.threads
    @pytest.mark.sanitized
    def test_a_client_that_takes_and_frees_our_buffers_does_no_harm(self):
        for config in (None, {"detail": "light", "sample_every": 20}):
            result = self.train("rival=6", "steps=100", "kernels=50", "kernel_us=50", config=config)
            self.assertNotEqual(result["verdict"], "hang")
            self.assert_warns(result, "NCCL collectives")
            self.assertNotIn("did not end normally", str(result["warnings"]))

    def test_light_notices_such_a_client_and_stops_switching(self):
        options = ("rival=15", "steps=400", "kernel_us=10000")
        result = self.train(
            *options, ranks=2, config={"detail": "light", "sample_steps": 2, "sample_every": 20}
        )
        self.assert_warns(result, "another tool has taken CUPTI")

    def test_buffers_that_an_earlier_client_gave_out_are_left_alone(self):
        result = self.train("slow=1", "gpu_ms=80", env={"RIG_FOREIGN_BUFFERS": 1})
        self.assert_slow(result, 1, 12)

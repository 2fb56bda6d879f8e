"""The dumps and the logs that real PyTorch leaves, on gloo and on the rig's NCCL."""

import real_logs
from gpu_rig import GpuCase, cuda_of_torch
from harness import Case, named, report
from real_dumps import CULPRIT, run_job


class Scenarios:
    def reports(self, scenario):
        output = run_job(self.backend, scenario, self.out)
        real_logs.check(self, self.backend, scenario, output.log)
        return report(output.pickle), output

    def assert_healthy(self, scenario):
        result, output = self.reports(scenario)
        for each in (result, report(output.json)):
            waiting = each["waiting"] or {"culprit_ranks": [], "suspect_ranks": []}
            self.assertEqual(
                (each["hang"], waiting["culprit_ranks"], waiting["suspect_ranks"]), (None, [], [])
            )
        return result

    def assert_blames(self, scenario, cause):
        """A rank that wrote no dump, as one that gloo aborts, is only a lead."""
        result, output = self.reports(scenario)
        hang = result["hang"]
        self.assertIsNotNone(hang, result["summary"])
        found = (hang["cause"], hang["culprit_ranks"], hang["suspect_ranks"])
        if (output.pickle / f"trace_{CULPRIT}").exists():
            self.assertEqual(found, (cause, [CULPRIT], []), result["summary"])
        else:
            self.assertEqual(found[:2], ("unknown", []), result["summary"])
            self.assertIn(CULPRIT, found[2])
        return hang

    def test_healthy(self):
        self.assert_healthy("healthy")

    def test_healthy_with_sends(self):
        self.assert_healthy("sends")

    def test_an_absent_rank(self):
        hang = self.assert_blames("absent", "awaited")
        self.assertEqual((hang["op"], hang["sequence"]), ("allreduce", 7))
        self.assertEqual(hang["stacks"][-1]["where"]["function"], "exchange_gradients")

    def test_a_wrapped_ring(self):
        self.assertEqual(self.assert_blames("wrapped", "awaited")["sequence"], 47)

    def test_a_wrong_operation(self):
        self.assert_blames("wrong_op", "mismatch")

    def test_a_wrong_size(self):
        self.assert_blames("wrong_size", "mismatch")

    def test_a_rank_that_raises(self):
        self.assert_blames("exception", "awaited")

    def test_a_slow_rank(self):
        self.assertEqual(named(self.assert_healthy("slow")), [CULPRIT])


class Gloo(Scenarios, Case):
    backend = "gloo"

    def test_a_rank_that_blocks_others_through_another_group(self):
        self.assert_blames("subgroups", "awaited")


class Nccl(Scenarios, GpuCase):
    backend = "nccl"

    def setUp(self):
        super().setUp()
        if not cuda_of_torch().startswith("13"):
            self.skipTest("this PyTorch is not built for CUDA 13")

"""Causes, dates and what-ifs, on simulated GPU jobs whose truth is known."""

import json
import shutil

import pytest

from gpusim import VARIANTS, Fault, Job, simulate, without_faults
from harness import MS, Case, column, named, report
from scoring import causes, score
from sweeps import for_each, in_batches

PIPELINE = {"layout": "pipeline", "ranks": 8, "stages": 4}
# These once had an innocent rank named, the wrong cause, or a what-if far off.
HARD_SEEDS = [357, 456, 586, 123, 441, 100_075, 100_150, 100_171, 100_188, 100_280, 200_089]


class Diagnosis(Case):
    def judge(self, job, edit=None):
        """`edit` takes a rank and its events, and returns the events to keep."""
        shutil.rmtree(self.out, ignore_errors=True)
        self.run_ = simulate(job)
        self.run_.write(self.out)
        for path in self.out.iterdir() if edit else ():
            trace = json.loads(path.read_text())
            trace["traceEvents"] = edit(trace["distributedInfo"]["rank"], trace["traceEvents"])
            path.write_text(json.dumps(trace))
        return report(self.out)

    def check(self, job, edit=None, error=0.02):
        result = self.judge(job, edit)
        self.assertEqual(causes(result), {fault.rank: fault.cause for fault in job.faults})
        predicted = result["what_if"]["step_without_stragglers_ns"]
        self.assertAlmostEqual(predicted / simulate(without_faults(job)).step_ns(), 1, delta=error)
        return result

    def test_every_cause_with_its_evidence(self):
        evidence = {
            "loader": (None, "input"),
            "slow_kernels": (None, "kernel"),
            "more_kernels": ("more", "kernel"),
            "larger": ("larger", "kernel"),
            "slow_copies": (None, "copy"),
            "between": ("pause", None),
            "inside": ("pause", "operator"),
            "gc": ("garbage_collection", "garbage_collection"),
            "slow_host": ("slow_host", "operator"),
        }
        for cause, variants in VARIANTS.items():
            for variant in variants:
                with self.subTest(variant):
                    result = self.check(Job(faults=[Fault(2, cause, 0.3, variant)]))
                    (straggler,) = result["stragglers"]
                    first = (straggler["evidence"] or [{"kind": None}])[0]
                    self.assertEqual((straggler["detail"], first["kind"]), evidence[variant])
                    self.assertGreater(straggler["own_ns"], straggler["peers_ns"])
                    finding = result["findings"][0]
                    self.assertEqual((finding["kind"], finding["ranks"]), ("slow_rank", [2]))
                    self.assertEqual(finding["cause"], "gc" if variant == "gc" else cause)
                    self.assertIn(finding["summary"], result["summary"])
                    self.assertIn(straggler["check"], result["summary"])

    def test_a_slow_gpu_is_told_from_more_work_by_calls_and_sizes(self):
        def top(variant, cause):
            result = self.judge(Job(faults=[Fault(1, cause, 0.5, variant)]))
            first = result["stragglers"][0]["evidence"][0]
            self.assertGreater(first["own_ns"], 1.2 * first["peers_ns"])
            return first["own_calls"] > first["peers_calls"], first["size_ratio"] > 1.2

        self.assertEqual(top("slow_kernels", "compute"), (False, False))
        self.assertEqual(top("more_kernels", "workload"), (True, False))
        self.assertEqual(top("larger", "workload"), (False, True))

    def test_a_rank_that_only_waited_elsewhere_is_not_blamed(self):
        for layout in (
            {"layout": "tp", "ranks": 8, "tensor_parallel": 2},
            {"layout": "fsdp", "ranks": 8, "replicas": 2},
            PIPELINE,
            PIPELINE | {"fused_p2p": True, "schedule": "gpipe", "clock_offset_s": 5},
        ):
            with self.subTest(layout):
                result = self.check(Job(**layout, faults=[Fault(5, "compute", 0.4)]))
                caused = column(result, "caused_wait_ns")
                self.assertEqual(sum(caused), sum(column(result, "wait_ns")))
                self.assertGreater(caused[5], 2 * sorted(caused)[-2])

    def test_sends_are_paired_and_a_healthy_pipeline_is_balanced(self):
        for fused in (False, True):
            result = self.judge(Job(**PIPELINE, fused_p2p=fused))
            # Steps, pipelines, boundaries between stages, microbatches, directions.
            self.assertEqual(result["sends"], {"matched": 10 * 2 * 3 * 4 * 2, "unmatched": 0})
            self.assertEqual((result["verdict"], result["warnings"]), ("balanced", []))
            self.assertIn("bubble", result["summary"])

    def test_a_pipeline_with_no_collective_is_tied_by_its_sends(self):
        def without_collectives(rank, events):
            return [e for e in events if "AllReduce" not in e["name"]]

        job = Job("pipeline", 4, stages=4, ranks_per_host=1, faults=[Fault(2, "compute", 0.5)])
        job.clock_offset_s = 5
        self.check(job, without_collectives, error=0.04)

    def test_peers_that_the_trace_does_not_name_are_found_by_time(self):
        def without_peers(rank, events):
            for event in events:
                event["name"] = event["name"].split(" ")[0]
                for key in ("Src Rank", "Dst Rank", "Concrete Inputs"):
                    event.get("args", {}).pop(key, None)
            return events

        result = self.check(Job(**PIPELINE, faults=[Fault(3, "compute")]), without_peers)
        self.assertLess(result["sends"]["unmatched"], 10)

    def test_a_lost_send_costs_one_pair_and_is_told(self):
        def lose_one(rank, events):
            kernels = [e for e in events if "SendRecv" in e["name"]]
            return [e for e in events if rank != 0 or e is not kernels[33]]

        result = self.judge(Job(**PIPELINE), lose_one)
        self.assertEqual(result["sends"], {"matched": 479, "unmatched": 1})
        self.assertEqual(result["verdict"], "balanced")
        self.assert_warns(result, "rank2.json", "found no partner")

    def test_an_uneven_stage_is_pointed_out_and_not_blamed(self):
        result = self.judge(Job(**PIPELINE, faults=[Fault(r, "workload") for r in (6, 7)]))
        self.assertEqual((named(result), result["heavy_stage_ranks"]), ([], [6, 7]))
        self.assertIn("stages are uneven", result["summary"])

    def test_all_ranks_of_a_host(self):
        faults = [Fault(rank, "compute") for rank in range(4, 8)]
        result = self.check(Job(ranks=16, ranks_per_host=4, faults=faults))
        self.assertEqual([s["whole_host"] for s in result["stragglers"]], [True] * 4)
        self.assertIn("All 4 ranks of node001 are slow (4-7)", result["summary"])
        result = self.check(Job(ranks=16, ranks_per_host=4, faults=faults[:3]))
        self.assertEqual([s["whole_host"] for s in result["stragglers"]], [False] * 3)

    @pytest.mark.slow
    def test_a_rank_that_turns_slow_at_step_400(self):
        result = self.check(Job(steps=500, faults=[Fault(1, "compute", steps=range(400, 500))]))
        when, first = result["stragglers"][0]["when"], self.run_.first_step_number
        self.assertEqual((when["pattern"], when["steps"]), ("from", [[first + 400, first + 499]]))
        self.assertIn(f"from step {first + 400} on", result["summary"])

    @pytest.mark.slow
    def test_a_stall_in_every_50th_step(self):
        stalls = range(20, 200, 50)
        for ranks in (2, 8):
            job = Job(ranks=ranks, steps=200, faults=[Fault(1, "host", 3, "gc", stalls)])
            when = self.check(job)["stragglers"][0]["when"]
            steps = [[self.run_.first_step_number + step] * 2 for step in stalls]
            self.assertEqual((when["pattern"], when["every"], when["steps"]), ("every", 50, steps))

    def test_warm_up_and_ragged_edges_decide_nothing(self):
        for seed in range(4):
            job = Job(ranks=8, seed=seed, warm_up=True, ragged=True, early_kernels=True, sync=0)
            result = self.judge(job)
            self.assertEqual(result["verdict"], "balanced")
            self.assertAlmostEqual(result["what_if"]["step_ns"], self.run_.step_ns(), delta=MS / 2)

    def test_steps_are_found_without_marks(self):
        for layout in ({}, {"layout": "tp"}, {"layout": "fsdp"}, PIPELINE):
            with self.subTest(layout):
                job = Job(**layout, step_marks=False, faults=[Fault(1, "compute")])
                result = self.check(job)
                self.assertEqual(result["steps"]["source"], "collectives")
                self.assertAlmostEqual(result["what_if"]["step_ns"], self.run_.step_ns(), delta=MS)

    def test_a_delay_that_the_gpu_hides_names_nobody(self):
        def longer_loader(rank, events):
            for event in events:
                if rank == 1 and "DataLoader" in event["name"]:
                    event["ts"], event["dur"] = event["ts"] - 10_000, event["dur"] + 10_000
            return events

        result = self.judge(Job(sync=0, host_share=0.2), longer_loader)
        self.assertEqual((result["verdict"], result["what_if"]["throughput_gain"]), ("balanced", 0))

    def test_the_gain_ends_where_the_hosts_become_the_limit(self):
        job = Job(sync=0, host_share=1.3, steps=20, faults=[Fault(1, "compute", 0.2)])
        (straggler,) = self.check(job)["stragglers"]
        excess = straggler["own_ns"] - straggler["peers_ns"]
        self.assertLess(straggler["gain_ns_per_step"], 0.7 * excess)

    def test_hosts_that_are_all_too_slow_for_their_gpus(self):
        for seed in range(24):
            layout = ("tp", "fsdp")[seed % 2]
            job = Job(layout, 3, 8, seed=seed, host_share=1.3, sync=0, queue_steps=0.6, jitter=0.02)
            self.assertEqual(named(self.judge(job)), [], seed)

    def test_a_second_culprit_behind_a_far_worse_one(self):
        faults = [Fault(0, "compute", 1), Fault(3, "input", 0.1)]
        result = self.check(Job(ranks=8, sync=0, steps=16, faults=faults))
        self.assertEqual([s["hidden"] for s in result["stragglers"]], [False, True])

    def test_waits_that_the_trace_does_not_show_hide_no_straggler(self):
        def without_waits(rank, events):
            for event in events:
                if event.get("cat") in ("cuda_runtime", "cuda_driver"):
                    event["dur"] = min(event["dur"], 5)
            return [event for event in events if "Synchronize" not in event["name"]]

        for sync in (0, 1):
            self.check(Job(sync=sync, faults=[Fault(1, "compute", 0.4)]), without_waits, 0.04)

    def test_a_host_that_launches_each_kernel_as_the_last_one_ends(self):
        def in_lockstep(rank, events):
            work = [e for e in events if e.get("cat") in ("kernel", "gpu_memcpy")]
            starts = {e["args"]["correlation"]: e["ts"] for e in work}
            for event in events:
                if event.get("cat") in ("cuda_runtime", "cuda_driver"):
                    start = starts.get(event["args"].get("correlation"))
                    event["ts"], event["dur"] = start - 8 if start else event["ts"], 4
            return [event for event in events if "Synchronize" not in event["name"]]

        self.check(Job(faults=[Fault(1, "compute", 0.4)]), in_lockstep)

    def test_one_long_pause_does_not_override_a_steady_cause(self):
        faults = [Fault(1, "compute", 0.2), Fault(1, "host", 10, "between", [7])]
        self.assertEqual(causes(self.judge(Job(steps=15, faults=faults))), {1: "compute"})

    def test_a_second_cause_on_one_rank(self):
        result = self.judge(Job(faults=[Fault(1, "compute", 0.4), Fault(1, "input", 0.3)]))
        (straggler,) = result["stragglers"]
        self.assertEqual((straggler["cause"], straggler["second_cause"]), ("compute", "input"))
        self.assertIn("A second cause, input", result["summary"])
        (alone,) = self.judge(Job(faults=[Fault(1, "compute", 0.4)]))["stragglers"]
        self.assertIsNone(alone["second_cause"])

    def test_most_ranks_are_slow(self):
        for ranks, slow in ((3, (0, 2)), (12, range(8))):
            self.check(Job(ranks=ranks, faults=[Fault(rank, "compute") for rank in slow]))

    def test_a_pipeline_with_a_file_missing_gets_no_prediction(self):
        simulate(Job(**PIPELINE, faults=[Fault(0, "compute", 0.5)])).write(self.out)
        (self.out / "rank5.json").unlink()
        result = report(self.out)
        self.assertLessEqual(set(named(result)), {0})
        self.assertIsNone(result["what_if"]["step_without_stragglers_ns"])

    def test_buffered_sends_do_not_pull_the_clocks(self):
        def early_sends(rank, events):
            for event in events:
                if "SendRecv" in event["name"] and event["args"].get("Collective name") == "send":
                    event["dur"] = min(event["dur"], 20)
            return [e for e in events if "AllReduce" not in e["name"]]

        job = Job("pipeline", 4, stages=4, ranks_per_host=1, async_sends=True)
        result = self.judge(job, early_sends)
        for offset, bound in zip(column(result, "offset_ns"), column(result, "uncertainty_ns")):
            self.assertLessEqual(abs(offset), bound)
        self.assertEqual(named(result), [])

    def test_a_slow_group_is_pointed_out_and_no_rank(self):
        layout = {"layout": "tp", "ranks": 8, "tensor_parallel": 2}
        result = self.judge(Job(**layout, slow_network=4, slow_group=("tp", 5)))
        (group,) = result["slow_groups"]
        self.assertEqual((named(result), group["ranks"]), ([], [4, 5]))
        self.assertAlmostEqual(group["transfer_ns"] / group["siblings_transfer_ns"], 4, delta=0.3)
        self.assertEqual(self.judge(Job(**layout, slow_network=4))["slow_groups"], [])

    @for_each(in_batches([*range(20, 60), *HARD_SEEDS], 6))
    @pytest.mark.slow
    def test_random_jobs(self, seeds):
        for seed in seeds:
            outcome = score(seed, self.folder / str(seed))
            with self.subTest(seed=seed):
                self.assertEqual(outcome.named, outcome.culprits)
                self.assertLess(abs(outcome.error) if outcome.culprits else 0, 0.04)
            shutil.rmtree(self.folder / str(seed))

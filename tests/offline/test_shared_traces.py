"""The right answers for real traces."""

import gzip
import json
from collections import Counter

import pytest

from harness import (
    MS,
    TRACES,
    US,
    Case,
    column,
    ddptrace,
    events_by_rank,
    load_trace,
    named,
    needs_shared,
    report,
    retime,
)
from scoring import causes

RESNET, MEGATRON = TRACES / "resnet-ddp4-rccl", TRACES / "megatron-tp8"
OFFSETS_US = [15_000, -20_000, 12_000_000, 1000, -1000, -11_560_000, 46_000]
DRIFTS_PPM = [50, -50, 40, 0, 25, -30, 10]


def without(job, rank):
    return [path for path in sorted(job.iterdir()) if f"rank{rank}" not in path.name]


@needs_shared
class SharedTraces(Case):
    def test_resnet_rank_3_is_last_at_all_21(self):
        result = report(RESNET)
        self.assertEqual(result["collectives"], {"matched": 21, "unmatched": 0})
        self.assertEqual(column(result, "last_arrivals"), [0, 0, 0, 21])
        self.assertEqual((result["verdict"], named(result)), ("straggler", [3]))
        self.assertEqual(sum(column(result, "wait_ns")), result["ranks"][3]["caused_wait_ns"])
        self.assertLess(result["ranks"][0]["exposed_wait_ns"], result["ranks"][0]["wait_ns"])
        self.assertEqual(result["warnings"], [])

    def test_a_file_of_another_run_is_pointed_out(self):
        result = report(*without(TRACES / "gloo-healthy", 3), RESNET / "rank3.pt.trace.json.gz")
        self.assertEqual(result["verdict"], "inconclusive")
        self.assert_warns(result, "resnet-ddp4-rccl/rank3", "different runs")

    def test_megatron_waits(self):
        result = report(MEGATRON)
        self.assertEqual(result["collectives"], {"matched": 84, "unmatched": 0})
        waits = [round(wait / MS, 1) for wait in column(result, "wait_ns")]
        self.assertEqual(waits, [191.4, 431.0, 362.8, 421.8, 445.1, 441.1, 214.1, 432.2])
        self.assertEqual(column(result, "last_arrivals")[0::6], [32, 28])
        self.assertEqual(causes(result), {0: "host", 6: "host"})

    def test_megatron_keeps_its_causes_without_any_one_healthy_rank(self):
        paths = sorted(MEGATRON.iterdir())
        for lost in (1, 2, 3, 4, 5, 7):
            result = report(*paths[:lost], *paths[lost + 1 :])
            self.assertEqual(causes(result), {0: "host", 6: "host"}, lost)

    def test_hosts_that_are_nearly_as_slow_limit_the_gain(self):
        # Megatron's other hosts take 536 to 598 ms over their own launches.
        result = report(MEGATRON)
        self.assertGreater(result["stragglers"][0]["cost_ns_per_step"], 200 * MS)
        self.assertTrue(530 * MS < result["what_if"]["step_without_stragglers_ns"] < 610 * MS)
        self.assertIn("less than the wait", result["summary"])

    def test_the_slow_loader_is_predicted_to_become_the_healthy_job(self):
        slow, healthy = (report(TRACES / f"gloo-{name}") for name in ("slow-input", "healthy"))
        self.assertEqual(causes(slow), {2: "input"})
        predicted = slow["what_if"]["step_without_stragglers_ns"]
        self.assertAlmostEqual(predicted / healthy["what_if"]["step_ns"], 1, delta=0.04)

    def test_sampled_ranks_are_not_matched_by_position(self):
        skewed = retime(TRACES / "sampled-2-of-128", self.out, {1: (-700_000, 30)})
        for job in (TRACES / "sampled-2-of-128", skewed):
            result = report(job)
            self.assertEqual(result["collectives"], {"matched": 5, "unmatched": 10})
            self.assertEqual(result["missing_ranks"], list(range(2, 128)))
            self.assertEqual(result["verdict"], "inconclusive")

    def test_gloo_verdicts_hold_with_wrong_clocks_too(self):
        expected = {"slow-input": ("straggler", [2]), "rotating": ("rotating", [])}
        expected["healthy"] = ("balanced", [])
        clocks = {1: (240_000, 50), 2: (-80_000, 0), 3: (12_000_000, -50)}
        for name, answer in expected.items():
            job = TRACES / f"gloo-{name}"
            for inputs in (job, retime(job, self.folder / name, clocks)):
                result = report(inputs)
                self.assertEqual((result["verdict"], named(result)), answer)
                self.assertEqual(result["collectives"], {"matched": 24, "unmatched": 0})

    @pytest.mark.slow
    def test_no_window_of_the_healthy_job_names_a_rank(self):
        for first in range(3, 14):
            for last in range(first + 1, 15):
                result = report(TRACES / "gloo-healthy", "--steps", f"{first}:{last}")
                self.assertEqual(named(result), [], (first, last))

    def cut_gloo_job(self, steps_of):
        self.out.mkdir(exist_ok=True)
        for rank, path in enumerate(sorted((TRACES / "gloo-slow-input").iterdir())):
            trace = json.loads(gzip.decompress(path.read_bytes()))
            names = {f"ProfilerStep#{number}" for number in steps_of(rank)}
            steps = [e for e in trace["traceEvents"] if e["name"] in names]
            begin, end = min(e["ts"] for e in steps), max(e["ts"] + e["dur"] for e in steps)
            trace["traceEvents"] = [e for e in trace["traceEvents"] if begin <= e["ts"] < end]
            (self.out / f"{rank}.json").write_text(json.dumps(trace))
        return report(self.out)

    def test_noisy_ends_do_not_outvote_step_numbers(self):
        for short in (1, 2):
            result = self.cut_gloo_job(lambda r, short=short: range(3, 6 if r == short else 15))
            self.assertEqual((result["collectives"]["matched"], named(result)), (6, [2]))
            self.assertEqual(column(result, "offset_ns"), [0] * 4)
        disjoint = self.cut_gloo_job(lambda rank: range(9, 15) if rank == 1 else range(3, 9))
        self.assertEqual((disjoint["collectives"]["matched"], named(disjoint)), (0, []))

    @pytest.mark.slow
    def test_gpu_jobs_give_their_offsets_back(self):
        for job in (RESNET, MEGATRON):
            true = report(job)
            clocks = dict(zip(range(1, true["world_size"]), zip(OFFSETS_US, DRIFTS_PPM)))
            result = report(retime(job, self.folder / job.name, clocks))
            self.assertEqual(named(result), named(true))
            for rank, (offset, _) in clocks.items():
                clock = result["ranks"][rank]["clock"]
                error = abs(clock["offset_ns"] - offset * US)
                self.assertLessEqual(error, min(20 * US, clock["uncertainty_ns"]))
            for wait, true_wait in zip(column(result, "wait_ns"), column(true, "wait_ns")):
                self.assertLessEqual(abs(wait - true_wait), 0.02 * true_wait)

    @pytest.mark.slow
    def test_a_job_that_repeats_exactly_is_not_matched_a_step_off(self):
        result = report(retime(RESNET, self.out, {2: (300_000, 40)}, "--repeat=4", "--plain"))
        self.assertEqual(result["collectives"], {"matched": 84, "unmatched": 0})
        self.assertAlmostEqual(result["ranks"][2]["clock"]["offset_ns"], 300 * MS, delta=20 * US)

    def test_without_the_culprit_nobody_is_blamed(self):
        for job, culprit, matched in ((RESNET, 3, 21), (TRACES / "gloo-slow-input", 2, 24)):
            result = report(*without(job, culprit))
            self.assertEqual((result["verdict"], named(result)), ("inconclusive", []))
            self.assertEqual(result["missing_ranks"], [culprit])
            self.assertEqual(result["collectives"]["matched"], matched)
            self.assertIn(f"Rank {culprit} has no usable file", result["summary"])

    def test_without_a_bystander_the_culprit_is_still_named(self):
        self.assertEqual(named(report(*without(RESNET, 0))), [3])
        self.assertEqual(named(report(*without(TRACES / "gloo-slow-input", 1))), [2])

    @pytest.mark.slow
    def test_single_ranks_load_and_merge_whole(self):
        for path in sorted((TRACES / "single").iterdir()):
            with self.subTest(path.name):
                events = load_trace(path)["traceEvents"]
                result = report(path)
                self.assertEqual(result["verdict"], "inconclusive")
                self.assertEqual(column(result, "events"), [len(events)])
                (merged,) = events_by_rank(self.merge(path)).values()
                self.assertEqual(contents(merged), contents(events))

    def test_a_single_rank_has_figures_of_its_own(self):
        path = TRACES / "single/a100-ddp-collective-args.json.gz"
        (rank,) = report(path)["ranks"]
        self.assertEqual((rank["steps"], rank["collectives"], rank["wait_ns"]), (3, 21, None))
        self.assertGreater(min(rank["collective_ns"], rank["compute_ns"]), 0)
        self.assertIn("in collectives", ddptrace("report", path).stdout)

    @pytest.mark.slow
    def test_merged_allreduces_end_together(self):
        skewed = retime(RESNET, self.out, {1: (15_000, 50), 3: (-20_000, 0)})
        ends = [
            sorted(e["ts"] + e["dur"] for e in events if is_allreduce_kernel(e))
            for events in events_by_rank(self.merge(skewed)).values()
        ]
        self.assertEqual([len(own) for own in ends], [15] * 4)
        self.assertLess(max(max(row) - min(row) for row in zip(*ends)), 35)


def is_allreduce_kernel(event):
    return event.get("cat") == "kernel" and event["args"].get("Collective name") == "allreduce"


def contents(events):
    return Counter(
        (e["ph"], e.get("cat"), e["name"], e.get("dur"), repr(e.get("args")))
        for e in events
        if e["ph"] != "M"
    )

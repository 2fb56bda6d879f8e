"""`findings[]` from files: each kind on noisy simulated jobs, the fixed fields, and real traces."""

import sys

import pytest

from gpusim import KINDS, Fault, Job, simulate
from harness import MS, SHARED, TRACES, Case, ddptrace, named, needs_shared, report, run
from scoring import Grade, write_scenario
from sweeps import for_each


def kinds_of(result):
    return [(finding["kind"], finding["ranks"]) for finding in result["findings"]]


class Simulated(Case):
    def assert_keeps_the_interface(self, result):
        gains = [finding["gain_ns_per_step"] for finding in result["findings"]]
        self.assertEqual(gains, sorted(gains, reverse=True))
        for finding in result["findings"]:
            gain = finding["gain_ns_per_step"]
            self.assertGreaterEqual(gain + 1, 0.02 * result["what_if"]["step_ns"])
            self.assertTrue(0 <= finding["gain_low_ns"] <= gain <= finding["gain_high_ns"])
            self.assertEqual(finding["ranks"], sorted(set(finding["ranks"])))
            self.assertIsNone(finding["where"])
            for sentence in finding["summary"], finding["check"]:
                self.assertRegex(sentence, r"^[A-Z][^\n]*\.$")
            if finding["kind"] == "slow_rank":
                self.assertLessEqual(set(finding["ranks"]), set(named(result)))

    @for_each(KINDS)
    @pytest.mark.slow
    def test_noisy_jobs(self, kind):
        for seed in range(3):
            with self.subTest(seed=seed):
                truth = write_scenario(kind, seed, self.folder)
                result = report(self.folder / truth["name"])
                grade = Grade(truth, result)
                self.assertTrue(grade.right, grade)
                self.assert_keeps_the_interface(result)

    @pytest.mark.slow
    def test_a_slow_pair_of_which_a_few_sends_share_a_kernel(self):
        truth = write_scenario("slow_link", 900_058, self.folder)
        grade = Grade(truth, report(self.folder / truth["name"]))
        self.assertTrue(grade.right, grade)

    def test_a_fault_from_midway_has_its_step_time_of_day_and_later_gain(self):
        run_ = simulate(Job(steps=30, faults=[Fault(1, "compute", 0.5, steps=range(20, 30))]))
        result = report(run_.write(self.out))
        first = result["findings"][0]
        self.assertEqual(first["onset"]["step"], run_.first_step_number + 20)
        self.assertRegex(first["onset"]["time_of_day"], r"^20\d\d-\d\d-\d\dT\d\d:\d\d:\d\dZ$")
        later = first["onset"]["gain_ns_per_step"]
        self.assertAlmostEqual(later / first["gain_ns_per_step"], 3, delta=0.2)
        self.assertIn(f"It began at step {first['onset']['step']}", result["summary"])

    def test_a_stage_with_no_loader_is_not_told_to_check_its_input(self):
        job = Job("pipeline", 8, stages=4, faults=[Fault(5, "host", 0.6, "between")])
        first = report(simulate(job).write(self.out))["findings"][0]
        self.assertEqual((first["kind"], first["ranks"]), ("slow_rank", [5]))
        self.assertNotIn("input", first["check"])

    def test_one_ranks_trace_gets_the_findings_that_need_no_peers(self):
        job = Job(loader_share=1, transfer_share=1)
        self.assertIn(("exposed_transfer", []), kinds_of(report(simulate(job).write(self.out))))
        alone = report(self.out / "rank2.json")
        self.assertEqual((alone["verdict"], kinds_of(alone)[0]), ("inconclusive", ("input", [])))
        self.assertNotIn(("exposed_transfer", []), kinds_of(alone))
        self.assertRegex(ddptrace("report", self.out / "rank2.json").stdout, "^The job waits for")

    def test_a_pipeline_that_cannot_be_replayed_goes_by_the_waits(self):
        job = Job("pipeline", 8, stages=2, faults=[Fault(0, "compute", 0.5)])
        result = report(simulate(job).write(self.out, range(7)))
        first = result["findings"][0]
        self.assertEqual((first["ranks"], first["gain_basis"]), ([0], "waits"))
        self.assertIn("The gain goes by the waits", result["summary"])

    def test_a_slow_rank_does_not_count_as_bubble(self):
        def bubble(**changes):
            run_ = simulate(Job("pipeline", 8, stages=4, **changes))
            findings = report(run_.write(self.folder / str(len(changes))))["findings"]
            return next(f["gain_ns_per_step"] for f in findings if f["kind"] == "pipeline_bubble")

        with_pauses = bubble(faults=[Fault(3, "host", 0.5, "between")])
        self.assertAlmostEqual(with_pauses / bubble(), 1, delta=0.1)

    def test_a_rank_that_is_slow_and_pauses_once_has_two_findings(self):
        faults = [Fault(1, "compute", 0.2), Fault(1, "host", 8, "between", [7])]
        result = report(simulate(Job(steps=16, faults=faults)).write(self.out))
        pause, steady, *_ = result["findings"]
        self.assertEqual(kinds_of(result)[:2], [("stall", [1]), ("slow_rank", [1])])
        self.assertAlmostEqual(
            pause["gain_ns_per_step"] / steady["gain_ns_per_step"], 2.8, delta=0.7
        )
        self.assertEqual(result["stall"]["rank"], 1)

    def test_copies_that_no_compute_hides(self):
        run_ = simulate(Job(copy_share=0.5))
        first = report(run_.write(self.out))["findings"][0]
        self.assertEqual((first["kind"], first["cause"]), ("exposed_transfer", "memcpy"))
        self.assertAlmostEqual(first["gain_ns_per_step"], 25 * MS, delta=MS)

    def test_the_network_is_not_blamed_on_one_host(self):
        for per_host in (4, 2):
            folder = self.folder / str(per_host)
            simulate(Job(layers=4, ranks_per_host=per_host, transfer_share=2)).write(folder)
            (finding,) = (f for f in report(folder)["findings"] if f["kind"] == "exposed_transfer")
            self.assertEqual("network" in finding["check"], per_host == 2, finding["check"])

    def test_ranks_that_differ_widely_do_not_all_get_named(self):
        faults = [Fault(rank, "compute", 0.1 * rank) for rank in range(1, 8)]
        result = report(simulate(Job(ranks=8, steps=20, faults=faults)).write(self.out))
        self.assertLessEqual({6, 7}, set(named(result)))
        self.assertLessEqual(set(named(result)), {4, 5, 6, 7})


@needs_shared
class Real(Case):
    def test_resnet_is_bound_by_its_launches_and_rank_3_is_still_named(self):
        result = report(TRACES / "resnet-ddp4-rccl")
        self.assertEqual(kinds_of(result), [("launch", []), ("slow_rank", [3])])
        self.assertNotIn("28%", result["summary"])

    def test_the_gloo_jobs_wait_for_data(self):
        seconds = {"healthy": "exposed_transfer", "rotating": "jitter", "slow-input": "slow_rank"}
        for name, second in seconds.items():
            first, other, *_ = report(TRACES / f"gloo-{name}")["findings"]
            self.assertEqual((first["kind"], other["kind"]), ("input", second))
            self.assertAlmostEqual(first["gain_ns_per_step"], 150 * MS, delta=5 * MS)
            self.assertIn("DataLoader", first["evidence"][0]["name"])

    def test_cases_after_bug_reports(self):
        expected = {
            "gpu_clock": ("slow_rank", [0], 28),
            "custom_allreduce": ("slow_rank", [0], 15),
            "three_of_four": ("slow_rank", [1], 8),
            "slow_exit": ("slow_link", [1], 5),
            "rotating_gc": ("gc", [], 30),
        }
        for name, (kind, ranks, gain_ms) in expected.items():
            with self.subTest(name):
                run(sys.executable, SHARED / "tools/cases.py", name, self.folder / name)
                first = report(self.folder / name)["findings"][0]
                self.assertEqual((first["kind"], first["ranks"]), (kind, ranks))
                self.assertAlmostEqual(first["gain_ns_per_step"], gain_ms * MS, delta=MS)

"""Matching, clocks and verdicts, on simulated jobs whose truth is known."""

import json
import random
import shutil

import pytest

from gpusim import plain_job, random_plain_job, simulate, slow
from harness import MS, SECOND, US, Case, column, ddptrace, named, report
from rank_files import STEP, RankFile
from sweeps import for_each, in_batches

CLOCKS = {1: (15 * MS, 40), 2: (-12_000 * MS, -50), 3: (60 * MS, 0)}


class Verdict(Case):
    def judge(self, job, ranks=None, flags=()):
        shutil.rmtree(self.out, ignore_errors=True)
        return report(simulate(job).write(self.out, ranks), *flags)

    def assert_verdict(self, result, verdict, ranks=()):
        self.assertEqual((result["verdict"], named(result)), (verdict, list(ranks)))

    @pytest.mark.slow
    def test_unlisted_groups_that_lie_on_no_grid(self):
        simulate(plain_job(64, 10, 2, era="sized", delay=slow(5, by=20 * MS))).write(self.out)
        numbers = random.Random(1).sample(range(64), 64)
        for path in self.out.iterdir():
            trace = json.loads(path.read_text())
            trace["distributedInfo"]["rank"] = numbers[trace["distributedInfo"]["rank"]]
            path.write_text(json.dumps(trace))
        self.assertEqual(named(report(self.out)), [numbers[5]])

    @pytest.mark.slow
    def test_unlisted_groups_of_a_large_job_are_found_on_its_grid(self):
        result = self.judge(plain_job(256, 8, 8, era="sized", delay=slow(5)))
        self.assertEqual((named(result), result["slow_groups"]), ([5], []))
        self.assertEqual(result["collectives"], {"matched": 8 * (8 * 32 + 4 * 8), "unmatched": 0})

    def test_a_straggler_and_its_cost_in_every_era(self):
        for era in ("new", "named", "sized", "old"):
            result = self.judge(plain_job(steps=30, delay=slow(2), era=era, clocks=CLOCKS))
            self.assert_verdict(result, "straggler", [2])
            self.assertEqual(result["collectives"], {"matched": 120, "unmatched": 0})
            (straggler,) = result["stragglers"]
            self.assertAlmostEqual(straggler["cost_ns_per_step"], 10 * MS, delta=2 * MS)
            self.assertEqual(straggler["cause"], "host")
            what_if = result["what_if"]
            gain = what_if["step_ns"] - what_if["step_without_stragglers_ns"]
            self.assertAlmostEqual(gain, 10 * MS, delta=MS)
            self.assertAlmostEqual(result["ranks"][1]["clock"]["drift_ppm"], 40, delta=5)

    def test_two_equally_slow_ranks_are_both_named(self):
        self.assert_verdict(self.judge(plain_job(delay=slow(0, 3))), "straggler", [0, 3])

    def test_a_rank_that_turns_slow_late_is_named(self):
        job = plain_job(steps=60, delay=lambda rank, step: 20 * MS * (rank == 1 and step >= 45))
        self.assert_verdict(self.judge(job), "straggler", [1])

    def test_a_long_pause_elsewhere_hides_no_straggler(self):
        def delay(rank, step):
            return 10 * MS * (rank == 1) + 8000 * MS * (rank == 0 and step == 4)

        for ranks in (2, 8):
            self.assert_verdict(self.judge(plain_job(ranks, delay=delay)), "straggler", [1])

    def test_a_rank_that_is_slow_every_second_step_is_named(self):
        job = plain_job(delay=lambda rank, step: 50 * MS * (rank == 3 and step % 2))
        self.assert_verdict(self.judge(job), "straggler", [3])

    def test_one_trace_without_group_arguments_still_matches(self):
        simulate(plain_job(delay=slow(3))).write(self.out)
        simulate(plain_job(delay=slow(3), era="old")).write(self.out, [3])
        self.assert_verdict(report(self.out), "straggler", [3])

    def test_one_stall_names_nobody(self):
        job = plain_job(steps=20, delay=lambda rank, step: 500 * MS * (rank == 1 and step == 7))
        result = self.judge(job)
        self.assert_verdict(result, "rotating")
        worst = result["worst_collectives"][0]
        self.assertEqual((worst["last_rank"], worst["step"]), (1, 12))

    def test_healthy_rotating_and_slow_network(self):
        self.assert_verdict(self.judge(plain_job(clocks=CLOCKS)), "balanced")
        rotating = plain_job(steps=12, delay=lambda rank, step: 20 * MS * (rank == step % 4))
        self.assert_verdict(self.judge(rotating), "rotating")
        self.assert_verdict(self.judge(plain_job(slow_network=40)), "transfer")

    def test_a_slow_network_is_not_blamed_with_a_rank_missing(self):
        self.assert_verdict(self.judge(plain_job(slow_network=40), [0, 1, 2]), "inconclusive")

    def test_waiting_in_another_group_is_no_fault(self):
        job = plain_job(ranks=8, tensor_parallel=2, delay=slow(5), clocks=CLOCKS)
        self.assert_verdict(self.judge(job), "straggler", [5])
        self.assert_verdict(self.judge(job, [0, 1, 2, 3, 4, 6, 7]), "inconclusive")

    def test_a_lost_record_or_step_costs_only_its_collectives(self):
        for era in ("new", "old"):
            job = plain_job(delay=slow(2), era=era, clocks=CLOCKS, lost_calls={(1, 14)})
            result = self.judge(job)
            self.assertEqual(result["collectives"], {"matched": 39, "unmatched": 3})
            self.assert_warns(result, "rank1.json", "left out 3")
            job.lost_calls, job.windows = set(), {0: [0, 1, 2, 3, 5, 6, 7, 8, 9], 3: range(2, 10)}
            result = self.judge(job)
            self.assertEqual(result["collectives"], {"matched": 28, "unmatched": 36})
            self.assert_verdict(result, "straggler", [2])

    def test_shifted_windows_without_step_marks(self):
        job = plain_job(
            ranks=2, steps=16, delay=slow(1), era="old", step_marks=False, clocks=CLOCKS
        )
        job.windows = {0: range(12), 1: range(3, 16)}
        result = self.judge(job)
        self.assertEqual(result["collectives"]["matched"], 36)
        self.assertAlmostEqual(column(result, "offset_ns")[1], 15 * MS, delta=20 * US)
        self.assertAlmostEqual(result["stragglers"][0]["cost_ns_per_step"], 10 * MS, delta=MS)

    def test_steps_choose_what_is_judged(self):
        job = plain_job(steps=20, delay=lambda rank, step: 10 * MS * (rank == 3 and step < 10))
        self.assert_verdict(self.judge(job, flags=["--steps", "5:14"]), "straggler", [3])
        later = self.judge(job, flags=["--steps", "15:"])
        self.assert_verdict(later, "balanced")
        self.assertEqual(later["collectives"]["matched"], 40)
        self.assertIn("5:24", ddptrace("report", self.out, "--steps", "90:99", status=1).stderr)

    def test_files_of_two_different_runs_name_nobody(self):
        simulate(plain_job(delay=slow(3, by=40 * MS), seed=2)).write(self.out)
        simulate(plain_job(delay=slow(0, by=5 * MS))).write(self.out, [0, 1])
        self.assert_verdict(report(self.out), "inconclusive")

    def test_a_rank_that_waits_for_an_unknown_sender_is_not_called_healthy(self):
        folder = simulate(plain_job()).write(self.out)
        trace = json.loads((folder / "rank1.json").read_text())
        for event in trace["traceEvents"]:
            if event["name"] == "ampere_sgemm_128x64_tn":
                event.update(name="ncclDevKernel_SendRecv", args={"Collective name": "recv"})
        (folder / "rank1.json").write_text(json.dumps(trace))
        result = report(folder)
        self.assert_verdict(result, "inconclusive")
        self.assert_warns(result, "rank1.json", "sends and receives")

    def check_against_the_truth(self, job, present, culprits):
        shutil.rmtree(self.out, ignore_errors=True)
        simulation = simulate(job)
        result = report(simulation.write(self.out, present))
        self.assertLessEqual(set(named(result)), set(culprits))
        if job.tensor_parallel > 1 and job.era in ("sized", "old"):
            return
        self.assertEqual(result["collectives"]["matched"], simulation.matchable(present))
        if len(present) == job.ranks:
            self.assertEqual(named(result), culprits)
        for rank, clock in zip(present, column(result, "clock")):
            error = abs(clock["offset_ns"] - simulation.true_offset(rank, present[0]))
            self.assertLessEqual(error, min(20 * US, clock["uncertainty_ns"]))

    @for_each(in_batches(range(150), 30))
    @pytest.mark.slow
    def test_random_jobs_never_name_the_wrong_rank(self, seeds):
        for seed in seeds:
            with self.subTest(seed=seed):
                self.check_against_the_truth(*random_plain_job(seed))

    def test_raw_clocks_that_agree_by_accident_where_the_windows_barely_overlap(self):
        for seed in range(12):
            job = plain_job(2, 6, era="sized", step_marks=False, seed=seed)
            # By its own clock, rank 1 starts its first step as rank 0 starts its last.
            steps = simulate(job).timelines[0].host_span
            job.clocks[1] = (steps[5][0] - steps[0][0], 10)
            with self.subTest(seed=seed):
                self.check_against_the_truth(job, [0, 1], [])


class LastStep(Case):
    def judge(self, stall, tail):
        """Rank 2 is `stall` late for the last allreduce, and rank 0 goes on for `tail` after it."""
        for rank in range(3):
            file = RankFile(rank, 3)
            file.train(9)
            file.call(9, 0.99 + stall * (rank == 2), 0.999 + stall)
            length = 0.1 + stall + tail * (rank == 0)
            file.add(STEP, 0.9, round(length * SECOND), 9)
            file.end(0.9 + length, signal=0)
            file.write(self.out)
        return report(self.out)

    def test_a_stall_in_it_counts_though_a_rank_ends_late(self):
        for tail in (0, 0.7, 2):
            with self.subTest(tail):
                result = self.judge(3, tail)
                self.assertEqual(result["steps"]["judged"], 8)
                self.assertEqual((result["stall"]["rank"], result["stall"]["step"]), (2, 9))

    def test_one_that_is_long_on_one_rank_alone_is_not_judged(self):
        result = self.judge(0, 2)
        self.assertEqual((result["steps"]["judged"], result["stall"]), (7, None))
        self.assert_warns(result, "step 9", "nobody waits for it")

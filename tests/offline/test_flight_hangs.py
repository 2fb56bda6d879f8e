"""Who is blamed for a hang, by Flight Recorder dumps."""

import os
import random
import shutil
import unittest

import pytest

from flight_dumps import (
    MS,
    START,
    SYNC,
    TIMEOUT_MS,
    Call,
    Job,
    Wait,
    as_json,
    data_parallel,
    parallel_3d,
    random_job,
    write,
)
from harness import SECOND, SHARED, Case, ddptrace, report

WORLD = (0, 1, 2, 3)


def blame(result):
    hang = result["hang"] or result["waiting"]
    return hang and (hang["culprit_ranks"], hang["suspect_ranks"])


class FlightCase(Case):
    def judge(self, dumps, **options):
        shutil.rmtree(self.out, ignore_errors=True)
        write(dumps, self.out, **options)
        return report(self.out)

    def text(self):
        return " ".join(ddptrace("report", self.out).stdout.split())

    def assert_blames(self, dumps, culprits, cause="awaited", **options):
        result = self.judge(dumps, **options)
        self.assertEqual((result["verdict"], blame(result)), ("hang", (culprits, [])))
        self.assertEqual(result["hang"]["cause"], cause)
        return result

    def assert_no_hang(self, dumps):
        result = self.judge(dumps)
        self.assertEqual((blame(result), result["stragglers"]), (None, []))
        return result


def paced(frozen=None, **options):
    """A call every 200 ms. Rank 2 has not made the 31st."""
    job = Job(data_parallel(steps=32), frozen={2: 60} if frozen is None else frozen)
    dumps = job.run().dumps(**options)
    for entry in (entry for dump in dumps for entry in dump["entries"]):
        entry["time_created_ns"] = START + entry["record_id"] * 200 * MS + MS
        if entry["retired"]:
            entry["time_discovered_completed_ns"] = entry["time_created_ns"] + 100 * MS
    return dumps


def absent(**options):
    return Job(data_parallel(), frozen={2: 10}).run().dumps(**options)


class Absence(FlightCase):
    def test_the_absent_rank_is_named_with_the_call_and_the_stacks(self):
        hang = self.assert_blames(absent(), [2])["hang"]
        self.assertEqual(
            [hang[key] for key in ("op", "sequence", "bytes", "entered_ranks", "waited_ns")],
            ["allreduce", 6, 4096, [0, 1, 3], None],
        )
        self.assertEqual(
            [(stack["ranks"], stack["past"], stack["frames"][1]) for stack in hang["stacks"]],
            [
                (ranks, past, {"file": "/job/train.py", "line": 10, "function": "step"})
                for ranks, past in (([2], True), ([0, 1, 3], False))
            ],
        )
        self.assertIn("Rank 2: somewhere after train.py:10 step", self.text())
        ddptrace("report", "--fail-on", "hang", self.out, status=4)

    def test_every_form_of_dump_gives_that_rank(self):
        for options in (
            {"ring": 2},
            {"only_active": True},
            {"only_active": True, "hashed": True},
            {"timing": True},
            {"backend": "gloo"},
        ):
            with self.subTest(options):
                self.assert_blames(absent(**options), [2])
                self.assert_blames(absent(**options), [2], encode=as_json)

    def test_a_rank_that_never_made_a_call_is_absent(self):
        self.assert_blames(Job(data_parallel(), frozen={1: 0}).run().dumps(), [1])

    def test_a_rank_with_no_dump_or_no_recorder_is_only_a_lead(self):
        for dump, warning in (
            (None, "No usable file for rank 2"),
            ({"version": "2.10", "pg_config": {}, "pg_status": {}, "entries": []}, "is empty"),
        ):
            dumps = absent()
            dumps[2] = dump
            result = self.judge(dumps)
            self.assertEqual((result["verdict"], blame(result)), ("hang", ([], [2])))
            self.assert_warns(result, warning)

    def test_equal_dumps_of_two_ranks_are_no_copies(self):
        dumps = Job(data_parallel(), frozen={1: 10, 2: 10}).run().dumps(only_active=True)
        self.assertEqual(dumps[1], dumps[2])
        self.assertEqual(self.assert_blames(dumps, [1, 2])["warnings"], [])

    def test_a_victim_with_no_dump_changes_nothing(self):
        self.assert_blames([None, *absent()[1:]], [2])

    def test_the_dump_of_an_earlier_run_is_not_believed(self):
        for steps in (2, 30):
            old = Job(data_parallel(steps=steps)).run().dump(1)
            for entry in old["entries"]:
                entry["time_created_ns"] -= 3600 * SECOND
                entry["time_discovered_completed_ns"] -= 3600 * SECOND
            dumps = absent()
            dumps[1] = old
            self.assert_warns(self.assert_blames(dumps, [2]), "rank_1", "earlier run")

    def test_an_old_dump_of_active_calls_does_not_stand_in_for_the_culprit(self):
        dumps = absent(only_active=True)
        dumps[2] = Job(data_parallel(), frozen={0: 10}).run().dump(2, only_active=True)
        dumps[2]["entries"][0]["time_created_ns"] -= 3600 * SECOND
        result = self.judge(dumps)
        self.assertEqual(blame(result), ([], [2]))
        self.assert_warns(result, "rank_2", "earlier run")

    def test_the_other_ranks_of_a_larger_run_are_left_out(self):
        larger = Job(data_parallel(6, steps=1)).run().dumps()
        result = self.assert_blames(absent() + larger[4:], [2])
        self.assertEqual(len(result["ranks"]), 4)
        self.assert_warns(result, "rank_5", "other groups")

    def test_a_status_that_counts_sends_blames_no_victim(self):
        programs = [[], []]
        for _ in range(5):
            programs[0] += [Call("recv", (0, 1), peer=1), Call("all_reduce", (0, 1)), SYNC]
            programs[1] += [Call("send", (0, 1), peer=0), Call("all_reduce", (0, 1)), SYNC]
        result = self.judge(Job(programs, frozen={1: 13}).run().dumps(only_active=True))
        self.assertEqual(blame(result), ([], [1]))

    def test_a_ring_that_lost_the_stuck_call_does_not_look_as_if_it_finished(self):
        programs = [[Call("all_reduce", WORLD) for _ in range(30)] for _ in WORLD]
        programs[1].insert(6, SYNC)
        hang = self.assert_blames(Job(programs, frozen={2: 5}).run().dumps(ring=8), [2])["hang"]
        self.assertEqual((hang["sequence"], hang["entered_ranks"]), (6, [0, 1, 3]))

    def test_a_receive_posted_early_makes_no_deadlock(self):
        early = Call("recv", WORLD, peer=1, is_async=True)
        programs = [
            [early, Call("recv", WORLD, peer=2), Call("send", WORLD, peer=1), Wait(early), SYNC],
            [Call("recv", WORLD, peer=0), SYNC, Call("send", WORLD, peer=0)],
            [Call("send", WORLD, peer=0)],
            [],
        ]
        self.assert_blames(Job(programs, frozen={2: 0}).run().dumps(), [2])


class StoppedGpus(FlightCase):
    def test_a_rank_that_its_peers_left_behind_is_named(self):
        programs = [[Call("all_reduce", WORLD) for _ in range(9)] for _ in WORLD]
        job = Job(programs, halted={3: 5}).run()
        programs[3][4].is_done = False
        self.assert_blames(job.dumps(), [3])
        self.assertIn("CUDA error", self.text())

    def test_most_being_left_behind_makes_them_leads(self):
        job = Job(data_parallel(), frozen={1: 9, 2: 9, 3: 9}).run()
        for rank in (1, 2, 3):
            job.programs[rank][8].is_done = False
        self.assertEqual(blame(self.judge(job.dumps())), ([], [1, 2, 3]))

    def test_only_timing_tells_a_gpu_that_never_started(self):
        job = Job(data_parallel(), halted={1: 10}).run()
        self.assert_blames(job.dumps(timing=True), [1])
        self.assert_blames(job.dumps(), [], "unknown")
        self.assertIn("TORCH_NCCL_ENABLE_TIMING=1", self.text())

    def test_groups_used_in_different_orders_are_a_deadlock(self):
        a, b = (0, 1), (0, 1, 2)
        programs = [
            [Call("all_reduce", a), Call("all_reduce", b)],
            [Call("all_reduce", b), Call("all_reduce", a)],
            [Call("all_reduce", b)],
        ]
        self.assert_blames(Job(programs).run().dumps(), [0, 1], "deadlock")


class Mismatches(FlightCase):
    def test_the_minority_is_named(self):
        for wrong in (Call("broadcast", WORLD, line=77), Call("all_reduce", WORLD, 8, line=77)):
            for backend in ("nccl", "gloo"):
                programs = data_parallel()
                programs[1][10] = wrong
                result = self.assert_blames(
                    Job(programs).run().dumps(backend=backend), [1], "mismatch"
                )
                self.assertEqual(result["hang"]["stacks"][0]["where"]["line"], 77)

    def test_a_tie_names_nobody(self):
        programs = data_parallel(2)
        programs[1][10].elements = 8
        self.assert_blames(Job(programs).run().dumps(), [], "mismatch")

    def test_an_alltoall_may_have_any_sizes(self):
        programs = [[Call("all_to_all", WORLD, 100 + rank)] for rank in WORLD]
        self.assert_blames(Job(programs, frozen={3: 0}).run().dumps(), [3])

    def test_a_mismatch_that_finished_explains_the_next_call(self):
        dumps = Job(data_parallel(), halted={0: 10}).run().dumps()
        dumps[3]["entries"][4]["input_sizes"] = [[8]]
        self.assertEqual(self.assert_blames(dumps, [3], "mismatch")["hang"]["sequence"], 5)

    def test_one_that_the_job_got_past_is_a_warning(self):
        dumps = Job(data_parallel()).run().dumps()
        dumps[3]["entries"][4]["input_sizes"] = [[8]]
        self.assert_warns(self.assert_no_hang(dumps), "rank_3", "collective 5", "out of step")


class Outcomes(FlightCase):
    def test_older_gloo_retires_a_call_that_timed_out(self):
        def retired(dumps):
            for entry in (entry for dump in dumps for entry in dump["entries"]):
                entry.update(state="scheduled", retired=True, time_discovered_completed_ns=None)
            return dumps

        self.assert_blames(retired(absent(backend="gloo")), [2])
        self.assert_no_hang(retired(Job(data_parallel()).run().dumps(backend="gloo")))
        programs = data_parallel()
        programs[1][10] = Call("broadcast", WORLD)
        self.assert_blames(retired(Job(programs).run().dumps(backend="gloo")), [1], "mismatch")

    def test_a_call_that_an_abort_ended_timed_out(self):
        for is_retired in (True, False):
            dumps = absent()
            for entry in (dumps[rank]["entries"][-1] for rank in (0, 1, 3)):
                end = entry["time_created_ns"] + (TIMEOUT_MS + 50) * MS
                entry.update(
                    state="completed", retired=is_retired, time_discovered_completed_ns=end
                )
            hang = self.assert_blames(dumps, [2])["hang"]
            self.assertEqual(hang["waited_ns"], TIMEOUT_MS * MS)

    def test_dumps_from_different_moments_are_no_hang(self):
        dumps = [
            Job(data_parallel(), frozen={(rank + 1) % 4: 4 + 2 * rank}).run().dump(rank)
            for rank in WORLD
        ]
        self.assert_warns(self.assert_no_hang(dumps), "still finishing calls")

    def test_a_call_that_has_just_finished_shows_a_running_job(self):
        dumps = absent()
        dumps[0]["entries"][-2]["retired"] = False
        self.assert_warns(self.assert_no_hang(dumps), "still finishing calls")

    def written_after(self, dumps, delay):
        """The report if each file's time is that long after its last call."""
        self.judge(dumps)
        for rank, dump in enumerate(dumps):
            if dump:
                time = dump["entries"][-1]["time_created_ns"] + delay
                os.utime(self.out / f"nccl_trace_rank_{rank}", ns=(time, time))
        return report(self.out)

    def test_files_written_within_a_usual_wait_blame_nobody(self):
        for backend in ("nccl", "gloo"):
            result = self.written_after(paced(backend=backend), 300 * MS)
            self.assertEqual((result["verdict"], blame(result)), ("inconclusive", ([], [])))
            self.assertIn("Rank 2 had not reached it yet. If the job is stuck, dump", self.text())

    def test_files_written_later_or_by_a_clock_that_is_behind_show_a_hang(self):
        for delay in (450 * MS, TIMEOUT_MS * MS, -50 * MS):
            result = self.written_after(paced(), delay)
            self.assertEqual((result["verdict"], blame(result)), ("hang", ([2], [])))

    def test_a_slow_start_or_one_pause_is_not_usual(self):
        dumps = paced()
        for dump in dumps:
            for pause in (1, 2, 3, 25):
                for entry in dump["entries"][:pause]:
                    entry["time_created_ns"] -= 20 * SECOND
        self.assertEqual(blame(self.written_after(dumps, SECOND)), ([2], []))

    def test_a_prompt_dump_hides_no_mismatch_and_no_lost_rank(self):
        dumps = paced()
        dumps[2] = None
        result = self.written_after(dumps, MS)
        self.assertEqual((result["verdict"], blame(result)), ("hang", ([], [2])))
        dumps = paced(frozen={})
        for rank, dump in enumerate(dumps):
            dump["entries"][-1].update(
                state="scheduled", retired=False, input_sizes=[[512 if rank == 2 else 1024]]
            )
        result = self.written_after(dumps, MS)
        self.assertEqual((result["verdict"], blame(result)), ("hang", ([2], [])))

    def test_a_rank_that_is_only_behind_is_no_culprit(self):
        job = Job(data_parallel()).run()
        job.programs[1][-2].is_done = False
        result = self.judge(job.dumps())
        self.assertEqual((result["verdict"], blame(result)), ("inconclusive", ([], [1])))

    def test_a_host_marks_its_last_call_late(self):
        job = Job(data_parallel()).run()
        job.programs[1][-2].is_done = False
        self.assert_no_hang(job.dumps(backend="gloo"))
        self.assert_no_hang(job.dumps(backend="nccl2"))

    def test_a_last_call_that_all_mark_late_is_no_hang_and_not_fine(self):
        job = Job(data_parallel()).run()
        for program in job.programs:
            program[-2].is_done = False
        result = self.judge(job.dumps(backend="nccl2"))
        self.assertEqual((result["verdict"], blame(result)), ("inconclusive", ([], [])))
        self.assertIn("Still open in the dumps: allreduce 8", self.text())


def batched(dump, takes_collective_numbers=False):
    """Makes each message a batch, as by batch_isend_irecv."""
    entries, skipped = [], {}
    for entry in dump["entries"]:
        if takes_collective_numbers:
            skipped[entry["pg_id"]] = skipped.get(entry["pg_id"], 0) + entry["is_p2p"]
            entry["collective_seq_id"] += skipped[entry["pg_id"]]
            entry["p2p_seq_id"] = 0
            status = dump["pg_status"][str(entry["pg_id"])]
            status["last_enqueued_collective"] = entry["collective_seq_id"]
            if entry["retired"]:
                status["last_completed_collective"] = entry["collective_seq_id"]
        if entry["is_p2p"]:
            part = {"state": "scheduled", "retired": False, "time_discovered_completed_ns": None}
            entries += [entry | part, entry | {"profiling_name": "nccl:coalesced"}]
        else:
            entries.append(entry)
    return dump | {"entries": [entry | {"record_id": n} for n, entry in enumerate(entries)]}


def chain(steps=6):
    return [
        [
            step
            for _ in range(steps)
            for step in (
                *[Call("recv", WORLD, peer=rank - 1)][:rank],
                *[Call("send", WORLD, peer=rank + 1)][: 3 - rank],
                Call("all_reduce", WORLD),
                SYNC,
            )
        ]
        for rank in WORLD
    ]


class Sends(FlightCase):
    def test_a_healthy_job_blames_nobody(self):
        for programs in (chain, lambda: parallel_3d(2, 3, 2, overlaps=True)):
            job = Job(programs()).run()
            self.assert_no_hang(job.dumps())
            self.assert_no_hang(job.dumps(ring=7))
            self.assert_no_hang(job.dumps(backend="gloo"))
            for old in (False, True):
                dumps = [batched(dump, old) for dump in job.dumps()]
                self.assert_no_hang(dumps)
                self.assert_no_hang([d | {"entries": d["entries"][-9:]} for d in dumps])
                for dump in dumps:
                    dump["entries"] = [entry for entry in dump["entries"] if not entry["retired"]]
                self.assert_no_hang(dumps)

    def test_however_late_a_healthy_jobs_calls_are_marked(self):
        for seed in range(20):
            chance, job = random.Random(seed), Job(chain()).run()
            for program in job.programs:
                for call in program[-chance.randrange(1, 9) :]:
                    if call != SYNC:
                        call.is_done = False
            result = self.judge(job.dumps(backend="nccl2", ring=chance.choice([10, 2000])))
            self.assertIn(blame(result), (None, ([], [])), seed)
            self.assertIsNone(result["hang"], seed)

    def test_a_rank_that_never_sends_is_named(self):
        job = Job(chain(), frozen={1: 13}).run()
        self.assert_blames(job.dumps(), [1])
        self.assert_blames([batched(dump) for dump in job.dumps()], [1])
        self.assert_blames([batched(dump, True) for dump in job.dumps()], [1])

    def test_numbers_that_cannot_be_compared_are_not(self):
        dumps = [batched(dump, True) for dump in Job(chain(), frozen={3: 13}).run().dumps()]
        result = self.judge([dump | {"entries": dump["entries"][-9:]} for dump in dumps])
        self.assertIn(blame(result), (None, ([3], [])))
        self.assert_warns(result, "does not number")


class RandomJobs(FlightCase):
    def sweep(self, seeds):
        for seed in seeds:
            job, fault, rank, options = random_job(seed)
            dumps, chance = job.dumps(**options), random.Random(seed)
            with self.subTest(seed=seed):
                found = blame(self.judge(dumps))
                is_seen = fault == "frozen" or options["timing"]
                self.assertEqual(found, fault and ([rank] if is_seen else [], []))
                for lost in (rank, chance.randrange(len(dumps))):
                    found = blame(self.judge(dumps[:lost] + [None] + dumps[lost + 1 :]))
                    self.assertLessEqual(set(found[0] if found else []), {rank} - {lost})

    def test_no_wrong_rank_is_named(self):
        self.sweep(range(12))

    @pytest.mark.slow
    def test_no_wrong_rank_is_named_in_many(self):
        self.sweep(range(12, 100))


@unittest.skipUnless((SHARED / "hangs").is_dir(), "../shared/hangs is absent")
class RealHangs(Case):
    def test_megatron_with_experts(self):
        for name, culprits in (("gpu-error", [12, 14]), ("frozen-interpreter", [9, 14])):
            result = report(SHARED / "hangs" / name)
            self.assertEqual((result["verdict"], blame(result)), ("hang", (culprits, [])))
            self.assertEqual(result["warnings"], [])

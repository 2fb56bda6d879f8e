"""What is a hang and what is not, on files with chosen times."""

from harness import SECOND, Case, ddptrace, report
from rank_files import BROADCAST, DETAIL, HEARTBEAT, LOSS, NONBLOCKING, STEP, RankFile


class HangRules(Case):
    def job(self, size=3, clocks=()):
        """Ten steps, which end at 1 s."""
        self.ranks = [RankFile(rank, size, *clocks[rank : rank + 1]) for rank in range(size)]
        for rank in self.ranks:
            rank.train(10)
        return self.ranks

    def judge(self, *options, end=None, fresh=False):
        for rank in self.ranks:
            if end:
                rank.end(end)
            rank.write(self.out, fresh)
        result = report(self.out, *options)
        self.assertEqual(result["verdict"] == "hang", result["hang"] is not None)
        self.summary, self.result = result["summary"], result
        return result["hang"]

    def two_wait(self, **options):
        first, absent, third = self.job(**options)
        first.call(10, 1.1)
        third.call(10, 1.1)
        return absent

    def test_a_rank_that_never_enters(self):
        self.two_wait(clocks=(0, -12, 7))
        hang = self.judge(end=3.1)
        fixed = {"group": "mpi group 0", "sequence": 10, "op": "allreduce", "absent_ranks": [1]}
        self.assertEqual({key: hang[key] for key in fixed}, fixed)
        self.assertEqual((hang["entered_ranks"], hang["waited_ns"]), ([0, 2], 2 * SECOND))
        self.assertIn("Ranks 0, 2 entered it and waited 2.00 s.\nRank 1 never", self.summary)
        self.assertIn("last finished allreduce 9 of mpi group 0, 2.10 s before", self.summary)

    def test_under_a_second_is_mid_stride(self):
        self.two_wait()
        self.assertIsNone(self.judge(end=2.05))

    def test_all_inside_counts_from_the_last_entry(self):
        for last_entry, hung in ((4.5, False), (3.5, True)):
            self.two_wait().call(10, last_entry)
            hang = self.judge(end=5)
            self.assertEqual(hang and hang["absent_ranks"], [] if hung else None)

    def test_a_running_job_has_until_hang_after(self):
        self.two_wait()
        for rank in self.ranks:
            rank.add(HEARTBEAT, 50, 0)
        self.assertIsNone(self.judge(fresh=True))
        self.assert_warns(self.result, "still runs", "waited 48.90 s", "--hang-after")
        self.assertIn(
            "waited 48.90 s in allreduce 10 of mpi group 0 (4 B), for rank 1", self.summary
        )
        self.assertTrue(self.judge("--hang-after", 45, fresh=True)["still_running"])
        self.assertFalse(self.judge(fresh=False)["still_running"])
        for rank in self.ranks:
            rank.add(HEARTBEAT, 62, 0)
        self.assertEqual(self.judge(fresh=True)["absent_ranks"], [1])

    def test_a_rank_of_which_too_little_is_known_is_not_called_absent(self):
        for state, blind in (
            ("no file", self.remove),
            ("file stops", lambda rank: setattr(rank, "end", lambda time: None)),
            ("records lost", lambda rank: rank.add(LOSS, 1.2, 3, 0)),
            ("records lost", lambda rank: rank.add(DETAIL, 1.05, 0)),
        ):
            with self.subTest(state):
                self.out = self.folder / f"{len(list(self.folder.iterdir()))}"
                blind(self.two_wait())
                hang = self.judge(end=9)
                self.assertEqual((hang["absent_ranks"], hang["unknown_ranks"]), ([], [1]))
                self.assertEqual(hang["ranks"][1]["state"], state)

    def remove(self, rank):
        self.ranks.remove(rank)

    def test_batches_that_only_heartbeats_tell_of_are_work(self):
        for until, hung in ((30, False), (10, True)):
            rank = self.two_wait()
            for second in range(2, 31):
                rank.add(HEARTBEAT, second, 0, 0, 0, 0, 0, 21 if second <= until else 0)
            self.assertEqual(bool(self.judge(end=30.5)), hung)
            self.assertEqual("which was still working" in self.summary, not hung)

    def test_a_still_rank_in_a_checkpoint_may_be_uploading(self):
        checkpoint, evaluation = 7, 8
        for phase, state, said in (
            (checkpoint, "S", 1),
            (checkpoint, "T", 0),
            (evaluation, "S", 0),
        ):
            self.two_wait()
            for rank in self.ranks:
                rank.add(HEARTBEAT, 70, 0)
            self.ranks[1].add(HEARTBEAT, 70, 0, phase, 68_000, ord(state))
            self.assertEqual(self.judge(fresh=True)["culprit_ranks"], [1])
            self.assertEqual(self.summary.count("Rank 1 may still be uploading"), said)

    def test_a_lost_exit_is_no_hang(self):
        for rank in self.job():
            rank.call(10, 1.1)
            rank.add(LOSS, 1.3, 1, 0)
        self.assertIsNone(self.judge(end=9))

    def test_a_request_that_is_never_waited_for_is_no_hang(self):
        for rank in self.job():
            rank.call(10, 1.1, flags=NONBLOCKING)
            rank.end(9, signal=0)
        self.assertIsNone(self.judge())

    def test_nor_is_one_beside_which_training_goes_on(self):
        for rank in self.job():
            rank.group(1, "0-2", 3)
            if rank.rank:
                rank.call(0, 1.1, group=1, flags=NONBLOCKING)
            for sequence in range(10, 40):
                rank.call(sequence, sequence / 5, sequence / 5 + 0.01)
        self.assertIsNone(self.judge(end=8))

    def test_another_operation_is_a_mismatch_even_if_it_finished(self):
        self.two_wait().call(10, 1.1, 1.2, op=BROADCAST)
        hang = self.judge(end=9)
        self.assertEqual((hang["op"], hang["absent_ranks"]), ("allreduce", []))
        self.assertEqual(hang["mismatched_ranks"], [1])
        self.assertIn(
            "ranks 0, 2 entered with allreduce (4 B); rank 1 with broadcast", self.summary
        )

    def test_a_rank_that_waits_in_another_operation_did_not_enter_this_one(self):
        self.two_wait().call(10, 1.1, op=BROADCAST)
        self.judge(end=9)
        self.assertIn("Ranks 0-2 entered a collective at that point and waited", self.summary)
        self.assert_warns(self.result, "11 collectives each, but not the same ones")

    def test_compare_says_that_a_hang_is_gone_only_if_it_can_tell(self):
        self.two_wait()
        self.judge(end=9)
        for kept, is_told in ((3, True), (2, False)):
            fixed = self.folder / f"fixed{kept}"
            for rank in self.job()[:kept]:
                rank.end(1, signal=0)
                rank.write(fixed)
            said = ddptrace("compare", self.out, fixed).stdout
            self.assertEqual("The second run shows no hang" in said, is_told)

    def test_the_root_is_found_behind_a_rank_that_waits_elsewhere(self):
        ranks = self.job(4)
        for rank in ranks[:2]:
            rank.group(1, "0-1", 2)
        for rank in ranks[1:3]:
            rank.group(2, "1-2", 2)
        ranks[0].call(0, 1.1, group=1)
        ranks[1].call(0, 1.5, group=2)
        hang = self.judge(end=9)
        self.assertEqual((hang["group"], hang["absent_ranks"]), ("mpi group 2", [2]))

    def test_groups_entered_in_another_order_deadlock(self):
        first, second = self.job(2)
        for rank in self.ranks:
            rank.group(1, "0-1", 2)
        first.call(10, 1.1)
        second.call(0, 1.2, group=1)
        self.assertEqual(self.judge(end=9)["absent_ranks"], [1])
        self.assertIn("deadlock", self.summary)
        self.assertIn("It had not left allreduce 0 of mpi group 1", self.summary)

    def test_last_keeps_a_hang_that_began_earlier(self):
        self.two_wait()
        self.assertEqual(self.judge("--last", "10m", end=4000)["absent_ranks"], [1])
        ddptrace("merge", "--last", "10m", "-o", self.folder / "a.json", self.out)

    def test_steps_before_the_hang_get_their_own_verdict(self):
        self.two_wait()
        self.assertIsNone(self.judge("--steps", "2:8", end=9))
        self.assert_warns(self.result, "hung after the chosen steps")
        self.assertIsNotNone(self.judge("--steps", "2:"))

    def test_the_root_is_found_when_it_is_absent_from_both(self):
        ranks = self.job(4)
        for rank in ranks[2:]:
            rank.group(1, "2-3", 2)
        for rank in ranks[:2]:
            rank.call(10, 1.1)
        ranks[3].call(0, 1.2, group=1)
        self.assertEqual(self.judge(end=9)["absent_ranks"], [2])
        self.assertIn("allreduce 0 of mpi group 1 [ranks 2, 3]", self.summary)

    def test_with_no_majority_both_sides_are_shown(self):
        for rank in self.job(2):
            rank.call(10, 1.1, op=BROADCAST, root=rank.rank)
        self.assertEqual(self.judge(end=9)["mismatched_ranks"], [0, 1])
        self.assertIn("and root 0; rank 1 with broadcast (4 B) and root 1.", self.summary)

    def test_a_broadcast_that_only_some_left_comes_before_what_follows(self):
        for rank in self.job():
            rank.call(10, 1.1, 1.2 if rank.rank else None, op=BROADCAST)
            if rank.rank:
                rank.call(11, 1.3)
        hang = self.judge(end=9)
        self.assertEqual((hang["sequence"], hang["absent_ranks"]), (10, []))

    def time_out(self):
        first, late, third = self.job()
        for rank in (first, third):
            rank.call(10, 1.1, 4.1, failed=1)
        return late

    def test_a_rank_that_comes_after_a_timeout_was_absent(self):
        self.time_out().call(10, 4.5, 4.6, failed=1)
        hang = self.judge(end=9)
        self.assertEqual((hang["absent_ranks"], hang["waited_ns"]), ([1], 3 * SECOND))
        self.assertIn("only after others had given up", self.summary)

    def test_a_timeout_that_the_job_got_over_is_no_hang(self):
        self.time_out()
        for rank in self.ranks:
            rank.add(STEP, 5, SECOND, 11)
        self.assertIsNone(self.judge(end=9))
        self.assert_warns(self.result, "1 collective failed")

    def test_a_wait_like_those_of_every_step_is_mid_stride(self):
        for end, hung in ((9, False), (12, True)):
            for rank in self.job():
                for sequence, start in ((10, 1.1), (11, 4.1)):
                    rank.call(sequence, start + 2.8 * (rank.rank == 1), start + 2.9)
                if rank.rank != 1:
                    rank.call(12, 7.1)
            self.assertEqual(self.judge(end=end) is not None, hung)

    def test_requests_that_nobody_waits_for_do_not_blame_the_network(self):
        for rank in self.job():
            rank.call(10, 1.1, flags=NONBLOCKING)
        self.judge(end=9)
        self.assertIn("none is blocked on it", self.summary)

    def test_a_silent_end_outside_any_collective_is_mentioned(self):
        self.job()
        self.assertIsNone(self.judge(end=31))
        self.assertIn("no collective or step in the job's last 30.00 s", self.summary)

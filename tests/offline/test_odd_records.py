"""Rank files whose checksums hold, but whose records make no sense."""

import random
from collections import Counter

import pytest

from harness import MS, SECOND, Case, events_by_rank, report
from rank_files import GROUP, NCCL_CHANNEL, NCCL_OP, STEP, RankFile
from sweeps import for_each, in_batches

KINDS = [*range(2, 7), *range(8, 17), *range(32, 46), 19, *range(60, 63)]
EXTREMES = [-(2**63), -(2**62), -2, -1, 2**31, 2**32 + 1, 10**9, 10**15, 2**62, 2**63 - 1]
TEXTS = ["", "0-2", 'a"\\\n\0', "_Z", "_Z4spinm", "0000:10:00.0 GPU-1 model", "é" * 400]


class OddRecords(Case):
    @for_each(in_batches(range(60), 20))
    @pytest.mark.slow
    def test_nothing_crashes_and_the_output_stays_valid(self, seeds):
        for seed in seeds:
            pick = random.Random(seed)
            odds = pick.choice([0, 0.03, 0.3])
            for rank in range(3):
                file = RankFile(rank, 3)
                file.add(2, 0, 1, 3, pick.choice([0, 2, 3]), -1, 77, rank, 5)
                file.train(5)
                for _ in range(400):
                    fields = [
                        pick.choice(EXTREMES) if pick.random() < odds else pick.randrange(4)
                        for _ in range(pick.randrange(17))
                    ]
                    file.add(
                        pick.choice(KINDS), pick.uniform(0, 9), *fields, text=pick.choice(TEXTS)
                    )
                file.write(self.out)
            with self.subTest(seed=seed):
                self.assertEqual(len(report(self.out)["ranks"]), 3)
                self.assertEqual(len(report(self.out, "--last", 3)["ranks"]), 3)
                self.assertTrue(self.merge(self.out)["traceEvents"])

    def test_a_channels_end_that_nccl_gives_to_an_earlier_operation_does_not_stretch_it(self):
        for rank in range(2):
            file = RankFile(rank, 2)
            file.add(GROUP, 0, 1, 3, 2, -1, 77, rank, 5)
            for op in range(1, 9):
                file.add(NCCL_OP, op, op, op, 1, op - 1, op - 1, 1024, 1, -1, 8, 1, 1, 0)
                start, end = op * SECOND + MS, op * SECOND + 3 * MS
                is_missed = (rank, op) == (0, 6)
                if not is_missed:
                    file.add(NCCL_CHANNEL, start / SECOND, op, 0, start)
                file.add(NCCL_CHANNEL, end / SECOND, 2 if is_missed else op, 1, end)
            file.end(9, signal=0)
            file.write(self.out)
        events = events_by_rank(self.merge(self.out))[0]
        lengths = [event.get("dur") for event in events if event.get("cat") == "collective"]
        self.assertEqual(Counter(lengths), {2000: 7, None: 1})
        self.assert_warns(report(self.out), "rank0", "1 of 8 NCCL collectives have no times")

    def test_a_long_last_step_is_told_from_a_second_on_and_blames_no_clock(self):
        for overrun, told in ((700 * MS, 0), (3 * SECOND, 1)):
            for rank in range(3):
                file = RankFile(rank, 3)
                file.train(11)
                file.call(11, 1.19, 1.199)
                file.add(STEP, 1.1, 100 * MS + (overrun if rank == 2 else 0), 11)
                file.end(4.3, signal=0)
                file.write(self.out)
            result = report(self.out)
            self.assertEqual(result["steps"]["judged"], 9)
            self.assertEqual(len(result["warnings"]), told, result["warnings"])
            for warning in result["warnings"]:
                self.assertRegex(warning, r"rank2\.ddpt: step 11 takes 3\.10 s .* not judged\.$")

    def test_a_numbered_send_that_never_ends_is_paired_with_nothing(self):
        send, receive = 6, 7
        for rank, function in enumerate((send, receive)):
            file = RankFile(rank, 2)
            file.train(10)
            file.add(GROUP, 0, 1, 3, 2, -1, 77, rank, 5)
            file.add(NCCL_OP, 0.5, 1, 1, 1, 0, -1, 1024, function, 1 - rank, 8, 0, 0, 0)
            file.end(1.1, signal=0)
            file.write(self.out)
        result = report(self.out)
        self.assertEqual((result["collectives"]["matched"], result["sends"]["matched"]), (10, 0))
        self.assertTrue(self.merge(self.out)["traceEvents"])

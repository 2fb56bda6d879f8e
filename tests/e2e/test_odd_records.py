"""Rank files whose checksums hold, but whose records make no sense."""

import random

from harness import Case, report
from rank_files import RankFile

KINDS = [*range(2, 7), *range(8, 17), *range(32, 46)]
EXTREMES = [-(2**63), -(2**62), -2, -1, 2**31, 2**32 + 1, 10**9, 10**15, 2**62, 2**63 - 1]
TEXTS = ["", "0-2", 'a"\\\n\0', "_Z", "_Z4spinm", "0000:10:00.0 GPU-1 model", "é" * 400]


class OddRecords(Case):
    def test_nothing_crashes_and_the_output_stays_valid(self):
        for seed in range(60):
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

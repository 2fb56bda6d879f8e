"""Sends and receives in rank files that are written record by record."""

import random

from harness import MS, ROOT, Case, ddptrace, report
from rank_files import ENTER, EXIT, RankFile
from stack_files import write_all

WAIT, SEND_RECV = 24, 12
NONBLOCKING, BLOCKS, SENDS, RECEIVES, NAMES_PEER = 2, 4, 16, 32, 256


def members(result):
    return {row["members"] for row in result["traffic"] if row["op"] == "send_recv"}


class MessageRecords(Case):
    def pairs_with_no_peers(self, lag):
        """Ranks 0 and 2 send to 1 and 3, as earlier versions recorded it."""
        files = [RankFile(rank, 4) for rank in range(4)]
        for file in files:
            file.train(10)
            flags = BLOCKS | (RECEIVES if file.rank % 2 else SENDS)
            for step in range(10):
                start = step / 10 + 0.01 + lag * (file.rank >= 2)
                file.call(-1, start, start + 0.005, op=SEND_RECV, flags=flags)
            file.end(1)
        return write_all(files, self.folder / f"lag{lag}")

    def test_a_guess_is_marked_and_a_doubtful_one_is_not_shown(self):
        folder = self.pairs_with_no_peers(0.03)
        self.assertEqual(members(report(folder)), {"0 to 1 (guess)", "2 to 3 (guess)"})
        transfers = [e for e in self.merge(folder)["traceEvents"] if e["name"] == "transfer"]
        marks = {(e["args"]["op"], e["args"].get("peer_is_guess")) for e in transfers}
        self.assertEqual(marks, {("send_recv", True), ("allreduce", None)})
        self.assertEqual(members(report(self.pairs_with_no_peers(0))), {"unknown"})

    def test_a_recording_of_every_kind_of_message_stays_readable(self):
        result = report(ROOT / "tests/data/messages")
        self.assertEqual(result["sends"], {"matched": 249, "unmatched": 0})

    def test_no_field_is_trusted(self):
        chance = random.Random(1)
        odd = [-1, -2, 2**31, 2**63 - 1, -(2**63), 10**15]

        def spoilt(*fields):
            return [chance.choice(odd) if chance.random() < 0.05 else field for field in fields]

        for attempt in range(10):
            files = [RankFile(rank, 2) for rank in range(2)]
            for file in files:
                flags = NAMES_PEER | NONBLOCKING | (RECEIVES if file.rank else SENDS)
                peer = 1 - file.rank
                for n in range(1, 100):
                    time = n / 100 + chance.random() / 50
                    file.add(ENTER, time, *spoilt(n, 0, n, SEND_RECV, 8, peer, flags, 1, 3))
                    file.add(WAIT, time + 0.001, *spoilt(n, 1))
                    file.add(EXIT, time + 0.002, *spoilt(n, 0, peer, 3, 8, n, MS, 1, 0))
                file.end(9)
            folder = write_all(files, self.folder / str(attempt))
            sends = report(folder)["sends"]
            self.assertGreater(2 * sends["matched"] + sends["unmatched"], 100)
            ddptrace("merge", "-o", self.folder / "merged.json", folder)

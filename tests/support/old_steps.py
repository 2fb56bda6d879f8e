"""Writes the last part of a long recording, from docs/rank-file.md alone."""

import random
import zlib

from harness import SECOND
from rank_files import EPOCH, STEP, RankFile, chunk

CARRIED, HISTORY = 20, 21
PERIODS, STEPS_EACH = 100, 16384
FIRST_DETAILED = PERIODS * STEPS_EACH
STEP_US, IN_CALLS_US = 100_000, 9_000


def nested(kind, time, fields, records):
    """`records` are (kind, fields), and all have the outer one's time."""
    inner = chunk([(inner_kind, time, values, b"") for inner_kind, values in records])
    return kind, time, fields, zlib.decompress(inner[28:])


def write_long_job(folder, late=None, stall=None, noise=0.0, ranks=4, present=0.1, **shape):
    """The usual step takes 0.1 s. `late(period, rank)` gives the microseconds that a rank adds to
    each step, and `stall` is (step, rank, seconds, whether in a checkpoint). `shape` may have
    `loads`, if it is the loader that is late; `waits`, by rank, for waits that are always there;
    `unmarked`; `seed`; and `spoil`, which may change the periods."""
    draw = random.Random(shape.get("seed", 0))
    paces = [round(STEP_US * draw.lognormvariate(0, noise)) for _ in range(PERIODS)]
    folder.mkdir()
    for rank in range(ranks):
        periods, total = [], 0
        for index, pace in enumerate(paces):
            delays = [late(index, each) if late else 0 for each in range(ranks)]
            step, first = pace + max(delays), index * STEPS_EACH
            wait = IN_CALLS_US + shape.get("waits", [0] * ranks)[rank] + max(delays) - delays[rank]
            extra, own, paused, place = 0, 0, 0, 5
            if stall and stall[0] // STEPS_EACH == index:
                extra, place = stall[2] * 10**6, stall[0] - first
                own = extra * (rank == stall[1])
                paused = own * stall[3]
            count = STEPS_EACH - (index == 0)
            if index == 0:
                periods.append([0, 0, 60 * 10**6, 0, 0, 0, 0, 0])
                total, first, place = 60 * 10**6, 1, place - 1
            loading = count * delays[rank] * shape.get("loads", False)
            sums = [count * step + extra, count * wait + extra - own, loading, 0, paused, 0]
            longest = [step + extra, place, wait + extra - own, paused]
            periods.append([first, 0, *sums, count, 0, *longest])
            total += sums[0]
        if shape.get("unmarked"):
            tick = (EPOCH // 1000 - total) // 100_000
            for period in periods:
                period[0], tick = tick, tick + period[2] // 100_000
        shape.get("spoil", list)(periods)

        file = RankFile(rank, ranks)
        kind, _, _, identity = file.records[0]
        file.records[0] = (kind, EPOCH - total * 1000, (9,), identity)
        file.records.append((CARRIED, EPOCH, (EPOCH - 1,), b""))
        fields = (0, int(not shape.get("unmarked")))
        file.records.append(
            nested(HISTORY, EPOCH - total * 1000, fields, [(0, period) for period in periods])
        )
        for step in range(50):
            start, end = step * present, (step + 1) * present
            file.call(FIRST_DETAILED + step, end - 0.0002, end - 0.0001)
            if not shape.get("unmarked"):
                file.add(STEP, start, round(present * SECOND), FIRST_DETAILED + step)
        file.end(50 * present, signal=0)
        file.write(folder)
    return folder

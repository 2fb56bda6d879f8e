"""Changes seeds at random, the same way on every run."""

import random
import re

EXTREMES = (b"", b"0", b"-1", b"2147483647", b"4294967296", b"9223372036854775807", b"1e300")


def mutate(data, other, draw):
    at = draw.randrange(len(data) + 1)
    length = draw.randint(1, 1 << draw.randrange(9))
    before, after = data[:at], data[at:]
    kind = draw.choice(("byte", "number", "delete", "repeat", "splice", "cut"))
    if kind == "number" and (number := re.search(rb"\d+", after)):
        new = draw.choice((b"%d" % draw.randrange(10), draw.choice(EXTREMES)))
        return before + after[: number.start()] + new + after[number.end() :]
    if kind == "delete":
        return before + after[length:]
    if kind == "repeat":
        return before + after[:length] + after
    if kind == "splice":
        start = draw.randrange(len(other) + 1)
        return before + other[start : start + length] + after[draw.choice((0, length)) :]
    if kind == "cut":
        return before
    return before + bytes([draw.choice((0, 127, 128, 255, draw.randrange(256)))]) + after[1:]


def mutations(seeds, count):
    """Yields `count` pairs: the byte that chooses a command, and a changed seed."""
    draw = random.Random(1)
    for _ in range(count):
        command, data = draw.choice(seeds)
        for _ in range(draw.randint(1, 3)):
            data = mutate(data, draw.choice(seeds)[1], draw)
        yield command, data

"""Reads the stack samples and the notes of a rank file, from docs/rank-file.md alone."""

import select
import struct
import subprocess
import zlib
from collections import namedtuple

from harness import PATIENCE, Case, finish

NOTE, STACK, HOST, FUNCTION, FRAME = 3, 17, 18, 56, 57
MAIN, WORKER, GIL, NATIVE = 1, 2, 4, 8

Frame = namedtuple("Frame", "function file line")


class Sample(namedtuple("Sample", "time frames thread flags period")):
    """Times are in seconds, and frames are innermost first."""

    @property
    def functions(self):
        return [frame.function for frame in self.frames]


def records_in(raw, base):
    at, last = 0, {}

    def number():
        nonlocal at
        value = shift = 0
        while True:
            value |= (raw[at] & 0x7F) << shift
            at, shift = at + 1, shift + 7
            if raw[at - 1] < 0x80:
                return value

    while at < len(raw):
        kind, shape = number(), number()
        for place in range(1 + shape // 2):
            change = number()
            last[kind, place] = last.get((kind, place), 0) + (change >> 1 ^ -(change & 1))
        length = number() if shape & 1 else 0
        at += length
        fields = [last[kind, 1 + place] for place in range(shape // 2)]
        yield kind, base + last[kind, 0], fields, raw[at - length : at]


def chunks(path):
    """The records of each whole chunk, so the file may still be growing."""
    data, at = path.read_bytes(), 12
    while at + 28 <= len(data):
        size, _, base = struct.unpack_from("<IIq", data, at + 8)
        at += 28 + size
        if at <= len(data):
            yield list(records_in(zlib.decompress(data[at - size : at]), base))


def records(path):
    return [record for chunk in chunks(path) for record in chunk]


class RecordedStacks:
    def __init__(self, *paths):
        self.samples, self.notes = [], []
        for path in paths:
            functions, stacks = {}, {0: ()}
            for kind, time, fields, text in records(path):
                if kind == NOTE:
                    self.notes.append(text.decode())
                elif kind == FUNCTION:
                    functions[fields[0]] = text.decode().split("\n", 1)
                elif kind == FRAME:
                    frame = Frame(*functions[fields[2]], fields[3])
                    stacks[fields[0]] = (frame, *stacks[fields[1]])
                elif kind == STACK:
                    frame, thread, flags, period = fields[:4]
                    self.samples.append(
                        Sample(time / 1e9, stacks[frame], thread, flags, period / 1e6)
                    )
        self.samples.sort(key=lambda sample: sample.time)

    def inside(self, function):
        return [sample for sample in self.samples if function in sample.functions]


class StackCase(Case):
    """Records one job, which prints a line when it is ready and runs until its input ends."""

    def begin(self, *command, wrapper=(), **config):
        words = self.record(*command, config=config)
        self.job = self.background(*wrapper, *words, stdin=subprocess.PIPE)
        self.assertTrue(select.select([self.job.stdout], [], [], PATIENCE)[0], "never ready")
        return self.job.stdout.readline() or self.fail(finish(self.job))

    def stacks(self, rank=0):
        return RecordedStacks(*self.out.glob(f"*-rank{rank}.*ddpt"))

    def end(self):
        finish(self.job)
        return self.stacks()

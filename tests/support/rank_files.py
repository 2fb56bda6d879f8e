"""Writes rank files from docs/rank-file.md alone, so that tests can choose every time exactly."""

import json
import os
import struct
import zlib

from harness import MS, SECOND

EPOCH = 1_700_000_000 * SECOND
GROUP, ENTER, EXIT, STEP, HEARTBEAT, LOSS, END, DETAIL = 2, 8, 9, 11, 12, 14, 15, 16
STACK, EXCEPTION, FUNCTION, FRAME = 17, 19, 56, 57
NCCL_OP, NCCL_CHANNEL = 32, 34
ALLREDUCE, BROADCAST = 1, 6
BLOCKING, NONBLOCKING = 5, 3  # flags


def varint(value):
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


def chunk(records):
    raw, last, base = b"", {}, records[0][1]
    for kind, time, fields, text in records:
        raw += varint(kind) + varint(2 * len(fields) + bool(text))
        for place, value in enumerate([time - base, *fields]):
            change = (value - last.get((kind, place), 0) + 2**63) % 2**64 - 2**63
            last[kind, place] = value
            raw += varint(2 * change if change >= 0 else -2 * change - 1)
        raw += varint(len(text)) + text if text else b""
    packed = zlib.compress(raw)
    head = struct.pack("<4sIIIq", b"DDPC", 0, len(packed), len(raw), base)
    return head + struct.pack("<I", zlib.crc32(head + packed)) + packed


class RankFile:
    """Times are seconds from the job's start."""

    def __init__(self, rank, world_size, clock=0):
        self.rank, self.clock, self.records, self.calls = rank, clock, [], 0
        self.frames = 0
        identity = {"rank": rank, "world_size": world_size, "job": "a", "job_is_unique": True}
        self.add(1, 0, text=json.dumps(identity | {"launcher": str(rank)}))
        self.group(0, f"0-{world_size - 1}", world_size)

    def add(self, kind, time, *fields, text=""):
        self.records.append(
            (kind, EPOCH + round((time + self.clock) * SECOND), fields, text.encode())
        )

    def group(self, number, members, size):
        self.add(GROUP, 0, number, 1, size, number, text=members)

    def call(
        self, sequence, start, end=None, group=0, op=ALLREDUCE, flags=BLOCKING, root=-1, failed=0
    ):
        self.calls += 1
        self.add(ENTER, start, self.calls, group, sequence, op, 4, root, flags, 1)
        if end is not None:
            self.add(EXIT, end, self.calls, failed)

    def train(self, steps):
        """A step takes 0.1 s, and ends with an allreduce."""
        for step in range(steps):
            self.call(step, step / 10 + 0.09, step / 10 + 0.099)
            self.add(STEP, step / 10, 100 * MS, step)

    def stand(self, start, end, *frames):
        """The main thread's stack, as (file, function, line), outermost first."""
        for depth, (file, function, line) in enumerate(frames):
            self.frames += 1
            self.add(FUNCTION, start, self.frames, 0, text=f"{function}\n{file}")
            self.add(FRAME, start, self.frames, self.frames - 1 if depth else 0, self.frames, line)
        for second in range(1, int(end - start) + 1):
            self.add(STACK, start + second, self.frames, 1, 1, 1_000_000)

    def throw(self, time, kind, message, *frames):
        pieces = [kind, message, *(piece for frame in frames for piece in frame)]
        self.add(EXCEPTION, time, text="".join(f"{piece}\0" for piece in pieces))

    def end(self, time, signal=15, status=0):
        """With signal 0, an exit with that status."""
        self.add(END, time, 2 if signal else 1, signal or status)

    def write(self, folder, fresh=False):
        folder.mkdir(exist_ok=True)
        path = folder / f"rank{self.rank}.ddpt"
        path.write_bytes(
            b"\x89DDPT\r\n\x1a\1\0\0\0" + chunk(self.records[:-1]) + chunk(self.records[-1:])
        )
        if not fresh:
            os.utime(path, (0, 0))

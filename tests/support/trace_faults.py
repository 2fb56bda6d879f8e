"""Damages one rank's trace, as profilers, NTP and disks do."""

import json

from archives import gzipped

WRONG_TIMES = {
    "zero": lambda event, rng: event | {"ts": 0},
    "zero start": lambda event, rng: event | {"ts": 0, "dur": event["ts"] + event["dur"]},
    "negative": lambda event, rng: event | {"dur": -event["dur"]},
    "long": lambda event, rng: event | {"dur": 10 ** rng.uniform(5, 19)},
    "far": lambda event, rng: (
        event | {"ts": event["ts"] + rng.choice([-1, 1]) * 10 ** rng.uniform(5, 13)}
    ),
}
KINDS = (*WRONG_TIMES, "stepped forward", "stepped back", "cut", "hole", "flipped bit")


def step_clock(events, moment, size):
    def moved(time):
        return time + size * (time >= moment)

    for event in events:
        if "dur" in event:
            event["dur"] = moved(event["ts"] + event["dur"]) - moved(event["ts"])
        event["ts"] = moved(event["ts"])


def damage_bytes(data, kind, rng):
    data = bytearray(gzipped(data) if kind == "flipped bit" else data)
    at = rng.randrange(20, len(data))
    if kind == "cut":
        del data[at:]
    elif kind == "hole":
        data[at : at + 2 ** rng.randint(4, 18)] = bytes(512)
    else:
        data[at] ^= 1 << rng.randrange(8)
    return data


def damage_file(path, kind, rng):
    if kind in KINDS[-3:]:
        path.write_bytes(damage_bytes(path.read_bytes(), kind, rng))
        return
    trace = json.loads(path.read_text())
    events = [event for event in trace["traceEvents"] if "ts" in event]
    slices = [event for event in events if event["ph"] == "X"]
    if kind in WRONG_TIMES:
        part = rng.choice(["", "nccl", "gloo", "Step", "Load", "gemm"])
        victims = [event for event in slices if part in event["name"]] or slices
        count = max(1, int(len(victims) * rng.choice([0, 0.02, 0.3])))
        for event in rng.sample(victims, count):
            event.update(WRONG_TIMES[kind](event, rng))
    else:
        size = 10 ** rng.uniform(3, 10) * (1 if kind == "stepped forward" else -1)
        step_clock(events, rng.choice(slices)["ts"] + 0.5, size)
    path.write_text(json.dumps(trace))

"""A long profiler trace is summarized by stretches, and gives what it would whole."""

import json
import random

from gpusim import Fault, Job, simulate
from harness import BUILD, TRACES, Case, needs_shared, run
from sweeps import for_each

CHECK = BUILD / "tests/jobs/stretch_check"
DEVICE = ("kernel", "gpu_memcpy")


def slices(events, *categories):
    return [event for event in events if event.get("cat") in categories]


def as_pytorch_orders_them(events):
    """All operators, a thread at a time, and only then the CUDA calls and the kernels."""
    events.sort(
        key=lambda event: (event.get("cat") in ("cuda_runtime", *DEVICE), str(event["tid"]))
    )


def gpu_clock(offset_us, drift=0):
    def edit(events):
        first = min(event["ts"] for event in slices(events, *DEVICE))
        for event in slices(events, *DEVICE):
            event["ts"] += offset_us + drift * (event["ts"] - first)

    return edit


def python_calls(events):
    """One spans the whole file, and those in it straddle the steps."""
    steps = [event for event in events if event["name"].startswith("ProfilerStep")]
    call = steps[0] | {"cat": "python_function"}
    length = steps[-1]["ts"] + steps[-1]["dur"] - call["ts"]
    events.append(call | {"name": "train.py(1): main", "ts": call["ts"] - 9, "dur": length + 99})
    for step in steps[:-1]:
        events.append(call | {"name": "train.py(9): step", "ts": step["ts"] + 1, "dur": 30_000})


def overrun(events):
    slices(events, "kernel")[200]["dur"] = 700_000


def lose_launches(share):
    def edit(events):
        pick = random.Random(1)
        events[:] = [e for e in events if e["name"] != "cudaLaunchKernel" or pick.random() > share]

    return edit


def step_back(events):
    moment = sorted(event["ts"] for event in slices(events, "kernel"))[600]
    for event in events:
        if event.get("ts", 0) > moment:
            event["ts"] -= 20_000


def other_library(events):
    for event in slices(events, "kernel"):
        if event["name"].startswith("nccl"):
            event["name"] = "cross_device_reduce_1stage"


CASES = {
    "in order of time": ({}, lambda events: None),
    "shuffled": ({"shuffled": True}, lambda events: None),
    "queue of many steps": ({"sync": None, "queue_steps": 8}, as_pytorch_orders_them),
    "no steps": ({"step_marks": False}, as_pytorch_orders_them),
    "blocking copies": ({"blocking_copy": True, "sync_kernels": 7}, as_pytorch_orders_them),
    "launches that block": ({"sync_kernels": 1}, as_pytorch_orders_them),
    "collections": ({"faults": [Fault(0, "host", variant="gc")]}, as_pytorch_orders_them),
    "early kernels": ({"sync": None, "early_kernels": True, "era": "old"}, as_pytorch_orders_them),
    "2021": ({"era": "2021", "layout": "fsdp"}, as_pytorch_orders_them),
    "pipeline": ({"layout": "pipeline"}, as_pytorch_orders_them),
    "batches": ({"layout": "pipeline", "fused_p2p": True}, as_pytorch_orders_them),
    "gpu clock ahead": ({}, gpu_clock(3000)),
    "gpu clock drifts": ({"host_share": 1.2}, gpu_clock(-2000, 5e-4)),
    "python calls": ({}, python_calls),
    "overrun": ({}, overrun),
    "some launches lost": ({}, lose_launches(0.2)),
    "all launches lost": ({"sync": None, "queue_steps": 4}, lose_launches(1)),
    "clock stepped back": ({}, step_back),
    "another library": ({}, other_library),
}


class Stretches(Case):
    def trace(self, edit, **job):
        path = simulate(Job(ranks=2, steps=30, **job)).write(self.out, [0]) / "rank0.json"
        trace = json.loads(path.read_text())
        edit(trace["traceEvents"])
        path.write_text(json.dumps(trace))
        return path

    def check(self, command, *paths, **env):
        """Returns the number of pieces of each file."""
        result = run(CHECK, command, *paths, env={"DDPTRACE_WINDOW_KB": "16", **env})
        rows = [line.split() for line in result.stdout.splitlines()]
        self.assertEqual([row[1:] for row in rows], [[]] * len(paths))
        return [int(row[0]) for row in rows]

    @for_each(CASES)
    def test_simulated(self, case):
        job, edit = case
        path = self.trace(edit, **job)
        for command in ("report", "merge"):
            self.assertGreater(self.check(command, path)[0], 5)

    @needs_shared
    def test_real_traces(self):
        paths = [*TRACES.glob("single/*"), *TRACES.glob("[!s]*/*0.*")]
        self.assertGreater(sum(self.check("report", *paths)), 500)

    def test_with_no_temporary_folder(self):
        path = self.trace(as_pytorch_orders_them)
        self.assertGreater(self.check("report", path, TMPDIR=str(self.folder / "none"))[0], 5)

"""What sampling stacks costs."""

import json
import math
import os
import statistics
from pathlib import Path
from typing import Any

from cost import record
from harness import ROOT, SECOND, TORCH_PYTHON, finish, start
from pythons import PY_SPY
from rank_files import chunk
from recorded_stacks import FRAME, FUNCTION, HOST, MAIN, STACK, WORKER, RecordedStacks, chunks

JOB = [TORCH_PYTHON, ROOT / "bench/sampled_job.py"]
SECONDS = int(os.environ.get("SECONDS_EACH", 15))
DEFAULT_HZ, HIGH_HZ = 20, 1000


def begin(out: Path, *arguments: float, **config: object) -> tuple[Any, str]:
    job = start(*record(out, **config), *JOB, *arguments)
    return job, job.stdout.readline().strip()


def added_bytes(path: Path, first: float, last: float) -> int:
    """Each chunk of that time is packed again, with and without stacks and host counters."""
    added = 0
    for records in chunks(path):
        if first <= records[0][1] / SECOND <= last:
            others = [r for r in records if r[0] not in (STACK, FUNCTION, FRAME, HOST)]
            added += len(chunk(records)) - (len(chunk(others)) if others else 0)
    return added


def print_load(out: Path, workers: int, threads: int) -> None:
    job, _ = begin(out, workers, threads, SECONDS)
    load = json.loads(finish(job).stdout)
    (path,) = out.glob("*.ddpt")
    samples = [s for s in RecordedStacks(path).samples if load["start"] < s.time < load["end"]]
    main = [s for s in samples if s.flags & (MAIN | WORKER) == MAIN]
    seconds = load["end"] - load["start"]
    covered = sum(s.period for s in samples if s.flags & MAIN and s.flags & WORKER)
    megabytes = added_bytes(path, load["start"], load["end"]) / seconds * 3600 / 1e6
    print(
        f"{workers} workers, {threads} more threads, up to {max(len(s.frames) for s in main)} "
        f"frames: the sampler takes {load['stacks']:.2%} of a core and the whole recorder "
        f"{load['all']:.2%}; stacks and host counters add {megabytes:.1f} MB a rank-hour; "
        f"{len(main) / seconds:.1f} samples a second of the main thread, and those of workers "
        f"cover {covered / workers / seconds:.0%} of their time"
    )


def print_py_spy(out: Path, workers: int) -> None:
    job, pid = begin(out, workers, 0, SECONDS + 2, stack_hz=0)
    options = ["--nonblocking", "--subprocesses", "--threads", "--idle", "--format", "raw"]
    options += ["--rate", str(DEFAULT_HZ), "--duration", str(SECONDS), "--pid", pid]
    spy = start(PY_SPY, "record", *options, "--output", out / "py-spy.txt")
    _, status, usage = os.wait4(spy.pid, 0)
    finish(job)
    print(
        f"py-spy, on the job with {workers} workers: "
        f"{(usage.ru_utime + usage.ru_stime) / SECONDS:.2%} of a core"
        if status == 0
        else "py-spy may not read the job"
    )


def print_slowing(out: Path, hz: int, block: float, seconds: int) -> None:
    job, _ = begin(out, 0, 0, seconds, block, stack_hz=hz, detail="light")
    result = json.loads(finish(job).stdout)
    ratios = sorted(result["ratios"])
    # The ranks between which the true median lies with 95% confidence.
    outer = max(int((len(ratios) - 1.96 * math.sqrt(len(ratios))) / 2) - 1, 0)
    middle, low, high = statistics.median(ratios) - 1, ratios[outer] - 1, ratios[-1 - outer] - 1
    samples = RecordedStacks(*out.glob("*.ddpt")).samples
    taken = sum(s.flags & MAIN and result["start"] < s.time < result["end"] for s in samples)
    rate = taken / ((result["end"] - result["start"]) / 2)
    scale = DEFAULT_HZ / rate
    print(
        f"at {rate:.0f} a second, the recorder adds {middle:+.2%} ({low:+.2%} to {high:+.2%}) to "
        f"a step of {result['step'] * 1000:.1f} ms, in {len(ratios)} pairs of blocks"
        + (f"; so {middle * scale:+.3%} (to {high * scale:+.3%}) at {DEFAULT_HZ}" * (hz == HIGH_HZ))
    )


def stack_cost(folder: Path) -> None:
    """A PyTorch job with deep stacks. The targets: 1% of a core, 10 MB an hour, 0.3% of a step."""
    print_load(folder / "usual", 4, 0)
    print_load(folder / "crowded", 64, 500)
    print_py_spy(folder / "py-spy", 4)
    print_slowing(folder / "default", DEFAULT_HZ, 0.1, 3 * SECONDS)
    print_slowing(folder / "high", HIGH_HZ, 0.05, SECONDS)

"""What the collector costs the job."""

import json
import math
import statistics
import struct
import time
from pathlib import Path
from typing import Any

from harness import (
    BUILD,
    DDPTRACE,
    MS,
    ROOT,
    SECOND,
    TORCH_PYTHON,
    TRACES,
    finish,
    free_port,
    load_trace,
    report,
    run,
    start,
)

LOOP = BUILD / "tests/jobs/mpi_loop"


def record(folder: Path, **config: object) -> list[Any]:
    settings = folder.parent / f"{folder.name}.config"
    settings.write_text(json.dumps(config))
    return [DDPTRACE, "record", "-o", folder, "--config", settings, "--"]


def seconds(*command: Any) -> float:
    begin = time.perf_counter()
    run(*command)
    return time.perf_counter() - begin


def overhead(folder: Path) -> None:
    """Back-to-back 4-byte MPI allreduces on two ranks, the worst case; median of five."""
    count = 2_000_000

    def each(wrapper: list[Any]) -> float:
        def timed(rounds: int) -> float:
            return seconds("mpirun", "-n", 2, *wrapper, LOOP, "allreduce", rounds, 0, 0)

        return statistics.median((timed(count) - timed(1)) / count for _ in range(5))

    plain, recorded = each([]), each(record(folder / "run"))
    size = max(path.stat().st_size for path in (folder / "run").iterdir())
    print(
        f"{plain * SECOND:.0f} ns a call plain, {recorded * SECOND:.0f} ns recorded "
        f"({recorded / plain:.1f} x), recorder's share of the same cores included; "
        f"{size / count:.1f} bytes a collective on disk"
    )


def callbacks(folder: Path) -> None:
    """The job's own thread in each recorded callback, with the recorder running; median of five."""
    for version in (5, 4, 3):
        runs = []
        for index in range(5):
            wrapper = record(folder / f"{version}-{index}", channel_timing=True, buffer_kb=32768)
            done = run(*wrapper, BUILD / "tests/jobs/plugin_loop", version, 200_000)
            assert "lost" not in done.stderr, "a dropped record costs less than a written one"
            runs.append({k: float(v) for k, v in map(str.split, done.stdout.splitlines())})
        costs = {kind: statistics.median(one[kind] for one in runs) for kind in runs[0]}
        clock, forbidden = costs.pop("clock"), costs.pop("locks_and_allocations")
        figures = (f"{kind} {ns:.0f} ns ({ns / clock:.1f} x)" for kind, ns in costs.items())
        print(
            f"v{version}: {', '.join(figures)}; against reading the clock, {clock:.0f} ns; "
            f"{forbidden:.0f} locks or allocations"
        )


def kernels_in(trace: Path) -> list[str]:
    """As kernel_replay.c reads them."""
    events = load_trace(trace)["traceEvents"]
    calls = {
        event["args"]["correlation"]: event
        for event in events
        if event.get("cat") in ("cuda_runtime", "cuda_driver", "Runtime")
    }
    kernels = [
        e
        for e in events
        if e.get("cat", "").lower() == "kernel" and e["args"]["correlation"] in calls
    ]
    kernels.sort(key=lambda kernel: kernel["args"]["correlation"])
    first = calls[kernels[0]["args"]["correlation"]]["ts"] if kernels else 0
    lines = []
    for index, kernel in enumerate(kernels):
        args = kernel["args"]
        call = calls[args["correlation"]]
        # Older profilers round to microseconds, which would compress better than CUPTI's times.
        times = [call["ts"] - first, call["dur"], kernel["ts"] - first, kernel["dur"]]
        coarse = all(time % 1 == 0 for time in times)
        ns = [
            int(t * 1000) + coarse * hash((index, place, t)) % 1000 for place, t in enumerate(times)
        ]
        shape = [*args.get("grid", [1, 1, 1]), *args.get("block", [1, 1, 1])]
        numbers = [
            *ns[:2],
            abs(int(call["tid"])) % 2**31,
            args["correlation"],
            *ns[2:],
            args["stream"],
            *shape,
        ]
        lines.append(f"{' '.join(map(str, numbers))} {kernel['name']}\n")
    return lines


def size_of_definitions(path: Path) -> int:
    data, at, total = path.read_bytes(), 12, 12
    while at < len(data):
        flags, packed = struct.unpack_from("<II", data, at + 4)
        at += 28 + packed
        total += (28 + packed) * (flags & 1)
    return total


def kernels_on_disk(folder: Path) -> None:
    """The kernels and launch calls of real traces, handed to the collector as CUPTI would."""
    script = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).replay()"
    for job in ("resnet-ddp4-rccl", "megatron-tp8", "sampled-2-of-128") if TRACES.is_dir() else ():
        lines = kernels_in(min((TRACES / job).iterdir()))
        for detail in ("full", "light"):
            out = folder / f"{job}-{detail}"
            command = [*record(out, detail=detail), "python3", "-c", script]
            finish(
                start(*command, BUILD / "bench/libcupti-replay.so", stdin=-1), stdin="".join(lines)
            )
            (path,) = out.iterdir()
            assert report(out)["ranks"][0]["kernels"] == sum("nccl" not in line for line in lines)
            once = size_of_definitions(path)
            print(
                f"{job}, {detail}: {(path.stat().st_size - once) / len(lines):.1f} bytes for each "
                f"of {len(lines)} kernels with its launch call, and {once} once for definitions"
            )


def alternate(wrapper: list[Any]) -> list[list[str]]:
    job = [TORCH_PYTHON, ROOT / "bench/alternate.py", ROOT / "examples/torch_train.py"]
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": 2}
    ranks = [
        start(*wrapper, *job, "--steps", 10_000, env=meeting | {"RANK": rank}) for rank in (0, 1)
    ]
    return [line.split() for line in [finish(rank) for rank in ranks][0].stdout.splitlines()]


def step_time(folder: Path) -> None:
    """examples/torch_train.py on two ranks, with full detail on and off by turns."""
    for name, wrapper, runs in (("unrecorded", [], 2), ("recorded", record(folder / "run"), 6)):
        lines = [line for _ in range(runs) for line in alternate(wrapper)]
        pairs = [(int(line[1]), int(line[2])) for line in lines if line[0] == "pair"]
        recorder = statistics.mean(int(line[1]) for line in lines if line[0] == "recorder")
        step = statistics.mean(off for _, off in pairs)
        added = [on - off for on, off in pairs]
        error = statistics.stdev(added) / math.sqrt(len(added))
        print(
            f"{name}: {statistics.mean(added) / step:+.2%} of a {step / MS:.2f} ms step, with a "
            f"standard error of {error / step:.2%} over {len(pairs)} pairs of blocks; "
            f"a recorder uses {recorder / step:.2%} of a core",
            flush=True,
        )

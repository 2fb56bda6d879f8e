"""Time and memory of report and merge, as ratios within one run."""

import gzip
import json
import os
import shutil
import statistics
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import BUILD, DDPTRACE, TRACES, named, run
from large_jobs import (
    SLOW_RANK,
    benchmark_job,
    job_with_groups,
    recorded_allreduces,
    tensor_parallel_job,
)

SCAN = BUILD / "bench/scan"
FORMATS = (".json", ".json.gz", ".pftrace")
FEW_OPEN_FILES = ["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh"]
HTA = """
import sys
from hta.trace_analysis import TraceAnalysis
hta = TraceAnalysis(trace_dir=sys.argv[1])
hta.get_temporal_breakdown(visualize=False)
hta.get_comm_comp_overlap(visualize=False)
"""


@dataclass
class Cost:
    seconds: float
    busy_seconds: float  # of all its threads on a processor
    megabytes: float
    output: str


def measure(folder: Path, commands: dict[str, list[Any]], rounds: int) -> dict[str, Cost]:
    """Medians. The commands take turns, so that a slow spell of the machine hits them all."""
    samples: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            # Replacing the last round's output would add the time to delete it.
            for path in folder.glob("merged*"):
                if path in command:
                    path.unlink()
            # A child of this process would start with this one's memory on its record.
            begin = time.perf_counter()
            output = run("time", "-f", "%U %S %M", "-o", folder / "usage", *command).stdout
            seconds = time.perf_counter() - begin
            user, system, kibibytes = map(float, (folder / "usage").read_text().split())
            samples[name].append(Cost(seconds, user + system, kibibytes * 1024 / 1e6, output))
    return {
        name: Cost(
            statistics.median(c.seconds for c in costs),
            statistics.median(c.busy_seconds for c in costs),
            max(c.megabytes for c in costs),
            costs[0].output,
        )
        for name, costs in samples.items()
    }


def show(costs: dict[str, Cost], name: str, baseline: str, target: str = "") -> None:
    cost, ratio = costs[name], costs[name].seconds / costs[baseline].seconds
    times = f"{cost.seconds:7.2f} s{ratio:7.2f} x{cost.busy_seconds:7.2f} s of CPU"
    print(f"{name:38}{times}{cost.megabytes:7.0f} MB  {target}".rstrip())


def both_commands(folder: Path, job: Path, suffix: str, *before: Any) -> dict[str, list[Any]]:
    return {
        f"report{suffix}": [*before, DDPTRACE, "report", job],
        f"merge{suffix}": [
            *before,
            DDPTRACE,
            "merge",
            job,
            "-o",
            folder / f"merged{suffix}.json.gz",
        ],
    }


def json_report(job: Path, *before: Any) -> list[Any]:
    return [*before, DDPTRACE, "report", "--format", "json", job]


def every_format(folder: Path, job: Path, suffix: str) -> dict[str, list[Any]]:
    merges = {
        f"merge to {kind}{suffix}": [DDPTRACE, "merge", job, "-o", folder / f"merged{kind}"]
        for kind in FORMATS
    }
    return {f"report{suffix}": json_report(job)} | merges


def reading(folder: Path) -> None:
    """megatron-tp8 made 25 times longer, against one thread of zlib only inflating it."""
    if not TRACES.is_dir():
        return
    job, yardstick = benchmark_job(folder), "zlib, inflate only"
    files = sorted(job.iterdir())
    plain = [folder / path.stem for path in files]
    for packed, path in zip(files, plain):
        with gzip.open(packed) as source, open(path, "wb") as target:
            shutil.copyfileobj(source, target)
    ours, theirs = [SCAN, "events", *plain], [BUILD / "bench/simdjson_scan", *plain]
    assert run(*ours).stdout == run(*theirs).stdout, "the two scanners read different values"
    commands = {
        yardstick: [SCAN, "inflate", *files],
        **both_commands(folder, job, ""),
        "ops": [DDPTRACE, "ops", job],
        "merge to .pftrace": [DDPTRACE, "merge", job, "-o", folder / "merged.pftrace"],
        **both_commands(folder, job, ", without ISA-L", "env", "DDPTRACE_GZIP=zlib"),
        **both_commands(folder, job, ", 2 MPI processes", "mpirun", "-n", 2),
        "simdjson On-Demand, plain files": theirs,
        "our scanner, plain files": ours,
        "our scanner, AVX2": ["env", "DDPTRACE_SCANNER=avx2", *ours],
        "our scanner, SSE2": ["env", "DDPTRACE_SCANNER=sse2", *ours],
        "our scanner, portable": ["env", "DDPTRACE_SCANNER=portable", *ours],
    }
    costs = measure(folder, commands, rounds=5)
    hta = [os.environ["DDPTRACE_HTA_PYTHON"], "-c", HTA, job]
    costs |= measure(folder, {"HTA: load, breakdown, overlap": hta}, rounds=1)
    targets = {
        "report": "target: 0.5 x, on the way to 0.25 x",
        "ops": "target: twice report's",
        "merge": "target: 1.2 x",
        "our scanner, plain files": "target: under simdjson",
    }
    for name in costs:
        show(costs, name, yardstick, targets.get(name, ""))
    size = os.path.getsize(folder / "merged.json.gz") / sum(map(os.path.getsize, files))
    print(f"merged file: {size:.2f} x the gzipped inputs (target: 1.6 x)")


def long_job(folder: Path) -> None:
    """The same with ten times the steps, against the same command on the shorter job."""
    if not TRACES.is_dir():
        return
    short = every_format(folder, benchmark_job(folder), "")
    costs = measure(folder, short, rounds=3)
    costs |= measure(
        folder, every_format(folder, benchmark_job(folder, 10), ", 10 x the steps"), rounds=1
    )
    for name in short:
        show(costs, name, name)
        show(costs, f"{name}, 10 x the steps", name, "target: 11 x, 100 MB")


def many_collectives(folder: Path) -> None:
    """10 million recorded MPI allreduces on two ranks, against the same command on 1 million."""
    costs: dict[str, Cost] = {}
    for millions in (1, 10):
        job = recorded_allreduces(folder, millions)
        costs |= measure(folder, every_format(folder, job, f", {millions} million"), rounds=1)
        matched = json.loads(costs[f"report, {millions} million"].output)["collectives"]["matched"]
        size = sum(path.stat().st_size for path in job.iterdir()) / 1e6
        print(f"{matched:,} collectives matched, from {size:.0f} MB of rank files")
    for name in every_format(folder, job, ""):
        show(costs, f"{name}, 1 million", f"{name}, 1 million")
        show(costs, f"{name}, 10 million", f"{name}, 1 million", "linear: 10 x; target: 100 MB")


def many_ranks(folder: Path) -> None:
    """Simulated jobs of 20 steps under ulimit -n 256, against the same command on 512 ranks."""
    costs: dict[str, Cost] = {}
    sizes = (512, 1024, 4096)
    for ranks in sizes:
        job, suffix = tensor_parallel_job(folder, ranks, 20), f", {ranks} ranks"
        commands = both_commands(folder, job, suffix, *FEW_OPEN_FILES)
        commands[f"report{suffix}"] = json_report(job, *FEW_OPEN_FILES)
        costs |= measure(folder, commands, rounds=3 if ranks == sizes[0] else 1)
        assert named(json.loads(costs[f"report{suffix}"].output)) == [SLOW_RANK]
    for name in ("report", "merge"):
        for ranks in sizes:
            target = f"linear: {ranks // sizes[0]} x" + "; target: 400 MB" * (ranks == 4096)
            show(costs, f"{name}, {ranks} ranks", f"{name}, {sizes[0]} ranks", target)


def most_ranks(folder: Path) -> None:
    """Simulated jobs of 5 steps. Each file lists all ranks, so the input outgrows the ranks."""
    costs: dict[str, Cost] = {}
    sizes = {}
    for ranks in (1024, 4096, 16384):
        job, name = tensor_parallel_job(folder, ranks, 5), f"report, {ranks} ranks"
        sizes[name] = ranks, sum(path.stat().st_size for path in job.iterdir())
        costs |= measure(folder, {name: json_report(job)}, rounds=3 if ranks == 1024 else 1)
        assert named(json.loads(costs[name].output)) == [SLOW_RANK]
    spread = f"{name}, 2 MPI processes"
    costs |= measure(folder, {spread: json_report(job, "mpirun", "-n", 2)}, rounds=1)
    assert costs[spread].output == costs[name].output, "the report differs under mpirun"
    first = next(iter(sizes))
    for name, (ranks, size) in sizes.items():
        growth = f"{ranks // sizes[first][0]} x the ranks, {size / sizes[first][1]:.1f} x the bytes"
        show(costs, name, first, growth)
    show(costs, spread, first, "the same report, byte for byte")


def process_groups(folder: Path) -> None:
    """Two ranks that call each of 10,000 groups in 5 steps, against 1,000 groups."""
    for kind in ("traces", "recorded"):
        commands: dict[str, list[Any]] = {}
        for groups in (1000, 10_000):
            commands |= both_commands(
                folder, job_with_groups(folder, groups, kind), f", {kind}, {groups} groups"
            )
        costs = measure(folder, commands, rounds=5)
        for name in (f"report, {kind}", f"merge, {kind}"):
            show(costs, f"{name}, 1000 groups", f"{name}, 1000 groups")
            show(costs, f"{name}, 10000 groups", f"{name}, 1000 groups", "linear: 10 x")

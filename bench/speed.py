"""Time and memory of report and merge, as ratios within one run."""

import gzip
import os
import shutil
import statistics
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpusim import Fault, Job, simulate
from harness import BUILD, DDPTRACE, TRACES, named, report, retime, run

SCAN = BUILD / "bench/scan"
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
    megabytes: float


def measure(folder: Path, commands: dict[str, list[Any]], rounds: int) -> dict[str, Cost]:
    """Medians. The commands take turns, so that a slow spell of the machine hits them all."""
    samples: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            # A child of this process would start with this one's memory on its record.
            begin = time.perf_counter()
            run("time", "-f", "%M", "-o", folder / "memory", *command)
            kibibytes = int((folder / "memory").read_text())
            samples[name].append(Cost(time.perf_counter() - begin, kibibytes * 1024 / 1e6))
    return {
        name: Cost(statistics.median(c.seconds for c in costs), max(c.megabytes for c in costs))
        for name, costs in samples.items()
    }


def show(costs: dict[str, Cost], name: str, baseline: str, target: str = "") -> None:
    cost, ratio = costs[name], costs[name].seconds / costs[baseline].seconds
    print(
        f"{name:34}{cost.seconds:7.2f} s{ratio:7.2f} x{cost.megabytes:7.0f} MB  {target}".rstrip()
    )


def both_commands(job: Path, suffix: str, *before: Any) -> dict[str, list[Any]]:
    return {
        f"report{suffix}": [*before, DDPTRACE, "report", job],
        f"merge{suffix}": [*before, DDPTRACE, "merge", job, "-o", f"{job}{suffix}.json.gz"],
    }


def benchmark_job(folder: Path, repeat: int = 25) -> Path:
    return Path(retime(TRACES / "megatron-tp8", folder / f"job{repeat}", {}, f"--repeat={repeat}"))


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
        **both_commands(job, ""),
        "ops": [DDPTRACE, "ops", job],
        "merge to .pftrace": [DDPTRACE, "merge", job, "-o", folder / "merged.pftrace"],
        **both_commands(job, ", without ISA-L", "env", "DDPTRACE_GZIP=zlib"),
        **both_commands(job, ", 2 MPI processes", "mpirun", "-n", 2),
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
        "report": "target: 0.5 x, 150 MB",
        "ops": "target: twice report's",
        "merge": "target: 1.5 x, 150 MB",
        "our scanner, plain files": "target: under simdjson",
    }
    for name in costs:
        show(costs, name, yardstick, targets.get(name, ""))
    for suffix in ("", ", without ISA-L"):
        size = os.path.getsize(f"{job}{suffix}.json.gz") / sum(map(os.path.getsize, files))
        print(f"merged file{suffix}: {size:.2f} x the gzipped inputs (target: 1.6 x)")


def long_job(folder: Path) -> None:
    """The same with ten times the steps, against the same command on the shorter job."""
    if not TRACES.is_dir():
        return
    commands = both_commands(benchmark_job(folder), "")
    commands |= both_commands(benchmark_job(folder, 250), ", 10 x the steps")
    for job, suffix in (("job25", ""), ("job250", ", 10 x the steps")):
        commands[f".pftrace{suffix}"] = [
            DDPTRACE,
            "merge",
            folder / job,
            "-o",
            folder / "a.pftrace",
        ]
    costs = measure(folder, commands, rounds=3)
    for name in ("report", "merge", ".pftrace"):
        show(costs, name, name)
        show(costs, f"{name}, 10 x the steps", name, "target: 11 x, 400 MB")


def many_ranks(folder: Path) -> None:
    """Simulated jobs of 20 steps under ulimit -n 256, against the same command on 512 ranks."""
    limited = ["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh"]
    commands: dict[str, list[Any]] = {}
    sizes = (512, 1024, 4096)
    for ranks in sizes:
        faults = [Fault(ranks // 3, "input")]
        job = Job("tp", ranks, 20, tensor_parallel=8, layers=3, faults=faults, clock_offset_s=0.5)
        simulate(job).write(folder / str(ranks))
        assert named(report(folder / str(ranks))) == [ranks // 3]
        commands |= both_commands(folder / str(ranks), f", {ranks} ranks", *limited)
    costs = measure(folder, commands, rounds=3)
    for name in ("report", "merge"):
        for ranks in sizes:
            linear = f"linear: {ranks // sizes[0]} x"
            show(costs, f"{name}, {ranks} ranks", f"{name}, {sizes[0]} ranks", linear)

"""Prints the figures of docs/measurements.md. `make bench ONLY=NAME` runs one part."""

import random
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from parts import run_parts

# isort: split
import hosts
from cost import LOOP, callbacks, kernels_on_disk, overhead, step_time
from dumps import many_dumps
from gpusim import random_plain_job, simulate
from harness import (
    DDPTRACE,
    ROOT,
    SECOND,
    TORCH_PYTHON,
    TRACES,
    US,
    column,
    finish,
    named,
    report,
    retime,
    run,
    start,
)
from pictures import pictures
from speed import long_job, many_collectives, many_ranks, most_ranks, process_groups, reading
from stack_cost import stack_cost
from watch import watch_day, watch_latency, watch_many_ranks
from wheel_speed import wheel_speed


def record(folder: Path) -> list[Any]:
    return [DDPTRACE, "record", "-o", folder, "--"]


def retimed_traces(folder: Path) -> None:
    """Real GPU traces, given wrong clocks: 1 ms to 12 s off, drifting up to 50 ppm."""
    pick = random.Random(1)
    for job in ("resnet-ddp4-rccl", "megatron-tp8") if TRACES.is_dir() else ():
        true = report(TRACES / job)
        errors, bounds, changes = [], [], []
        for _ in range(10):
            clocks = {
                rank: (
                    pick.choice([-1, 1]) * round(1000 * 12_000 ** pick.random()),
                    pick.randint(-50, 50),
                )
                for rank in range(1, true["world_size"])
            }
            result = report(retime(TRACES / job, folder / job, clocks))
            for rank, (offset, _) in clocks.items():
                clock = result["ranks"][rank]["clock"]
                errors.append(abs(clock["offset_ns"] - offset * US))
                bounds.append(clock["uncertainty_ns"])
            waits = zip(column(result, "wait_ns"), column(true, "wait_ns"))
            changes += [abs(wait / before - 1) for wait, before in waits if before]
        outside = sum(error > bound for error, bound in zip(errors, bounds))
        print(
            f"{job}: worst error {max(errors) / US:.1f} us, bounds {min(bounds) / US:.0f} to "
            f"{max(bounds) / US:.0f} us, {outside} of {len(errors)} outside; "
            f"waits change by {max(changes):.2%} at most"
        )


def print_clock_errors(title: str, runs: list[tuple[dict[str, Any], float]]) -> None:
    clocks = [(result["ranks"][1]["clock"], offset) for result, offset in runs]
    errors = [abs(clock["offset_ns"] - offset) / US for clock, offset in clocks]
    bounds = [clock["uncertainty_ns"] / US for clock, _ in clocks]
    print(
        f"{title} ({clocks[0][0]['source']}): median error {statistics.median(errors):.1f} us, "
        f"worst {max(errors):.1f} us, widest bound {max(bounds):.0f} us, "
        f"{sum(e > b for e, b in zip(errors, bounds))} of {len(runs)} outside"
    )


def recorded_clocks(folder: Path) -> None:
    """Two recorded ranks, one under libfaketime; five runs of each kind."""
    offsets = [0.001, -0.02, 0.5, -3, 12]
    job = [LOOP, "allreduce", 100, 1, 20]
    for title, apart in (("MPI, shared folder", False), ("MPI, no shared folder", True)):
        runs = []
        for index, offset in enumerate(offsets):
            out = folder / f"{apart}{index}"
            second = ["faketime", "-m", "-f", f"{offset:+}", *record(out / "b" if apart else out)]
            run("mpirun", "-n", 1, *record(out), *job, ":", "-n", 1, *second, *job)
            runs.append((report(out), offset * SECOND))
        print_clock_errors(title, runs)

    runs = []
    job = [TORCH_PYTHON, ROOT / "examples/torch_train.py", "--slow-rank", 1]
    with hosts.two_hosts() as on:
        for index, offset in enumerate(offsets):
            out = folder / f"hosts{index}"
            clocks = [[], ["faketime", "-m", "-f", f"{offset:+}"]]
            shared = {"WORLD_SIZE": 2, "GLOO_SOCKET_IFNAME": "wire"}
            ranks = [
                start(*on[rank], *clocks[rank], *record(out), *job, env=shared | {"RANK": rank})
                for rank in range(2)
            ]
            for process in ranks:
                finish(process)
            runs.append((report(out), offset * SECOND))
    print_clock_errors("PyTorch, two network namespaces", runs)


def simulated_jobs(folder: Path) -> None:
    """Random simulated jobs, with wrong clocks, ragged windows, lost records and missing files."""
    jobs, wrong, whole, right = 3000, 0, 0, 0
    for seed in range(20_000, 20_000 + jobs):
        job, present, culprits = random_plain_job(seed)
        simulate(job).write(folder, present)
        ranks = named(report(*(folder / f"rank{rank}.json" for rank in present)))
        wrong += not set(ranks) <= set(culprits)
        if len(present) == job.ranks and (job.tensor_parallel == 1 or job.era != "old"):
            whole += 1
            right += ranks == culprits
    print(f"a wrong rank named in {wrong} of {jobs} jobs")
    print(f"exactly the right ranks in {right} of {whole} with every file and known group sizes")


PARTS: list[Callable[[Path], None]] = [
    retimed_traces,
    recorded_clocks,
    simulated_jobs,
    overhead,
    callbacks,
    kernels_on_disk,
    step_time,
    stack_cost,
    reading,
    long_job,
    many_collectives,
    many_ranks,
    most_ranks,
    process_groups,
    many_dumps,
    watch_latency,
    watch_day,
    watch_many_ranks,
    pictures,
    wheel_speed,
]

if __name__ == "__main__":
    run_parts(PARTS, sys.argv[1:])

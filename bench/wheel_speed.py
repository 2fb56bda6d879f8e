"""The wheel's program and library, against the native build's."""

import statistics
from pathlib import Path
from typing import Any

from harness import BUILD, DDPTRACE, TRACES, run
from large_jobs import benchmark_job, recorded_allreduces
from speed import measure, show
from wheels import unpack, wheel_for

ROUNDS = 9


def wheel_speed(folder: Path) -> None:
    """The wheel for this machine, as a multiple of the native build, by turns; medians of nine."""
    programs = {"native": DDPTRACE, "wheel": unpack(wheel_for(), folder / "wheel")}
    work: dict[str, list[Any]] = {"report, rank files": ["report", recorded_allreduces(folder, 1)]}
    if TRACES.is_dir():
        job = benchmark_job(folder)
        work["report, traces"] = ["report", job]
        for suffix in (".json.gz", ".pftrace"):
            work[f"merge to {suffix}"] = ["merge", job, "-o", folder / f"merged{suffix}"]
    for task, words in work.items():
        commands = {f"{task}, {name}": [program, *words] for name, program in programs.items()}
        costs = measure(folder, commands, ROUNDS)
        for name in commands:
            show(costs, name, f"{task}, native")

    callbacks: dict[str, list[float]] = {name: [] for name in programs}
    for _ in range(ROUNDS):
        for name, program in programs.items():
            loop = [BUILD / "tests/jobs/plugin_loop", 5, 50_000]
            printed = run(program, "record", "-o", folder / "loop", "--", *loop).stdout
            figures = dict(map(str.split, printed.splitlines()))
            callbacks[name].append(float(figures["allreduce"]))
    native, wheel = (statistics.median(callbacks[name]) for name in programs)
    print(
        f"callbacks of an allreduce: {wheel:.0f} ns against {native:.0f} ({wheel / native:.2f} x)"
    )

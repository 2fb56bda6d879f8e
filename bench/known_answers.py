"""The inputs in ../shared, which others made and whose right answers are known."""

import json
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import MS, SECOND, SHARED, TRACES, ddptrace, named, report, run
from scoring import causes, told

TOLERANCE = 0.05  # of a predicted step

# The first finding's kind and ranks, and the step in seconds with that put right, as the authors
# of the tables give them.
PIPELINES = {
    "slow-worker": ("slow_rank", [0], 23.4),
    "heavy-last-stage": ("pipeline_stage", [6, 7], 1.77),
    "sequence-lengths": ("imbalance", [], None),
}


def is_present(path: Path) -> bool:
    if not path.exists():
        print(f"skipped: ../shared/{path.relative_to(SHARED)} is absent")
    return path.exists()


def first(result: Any) -> Any:
    return (result.get("findings") or [{}])[0]


def opens_with(result: Any, kind: str, ranks: list[int]) -> bool:
    return (first(result).get("kind"), first(result).get("ranks")) == (kind, ranks)


def step_without_first(result: Any) -> Any:
    return result["what_if"]["step_ns"] - (first(result).get("gain_ns_per_step") or 0)


def mark(is_right: bool) -> str:
    return "right" if is_right else "WRONG"


def shared_jobs(folder: Path) -> None:
    """The real traces in ../shared/traces."""
    if not is_present(TRACES):
        return
    gloo = ("gloo-slow-input", "gloo-rotating", "gloo-healthy")
    for job in ("megatron-tp8", "resnet-ddp4-rccl", *gloo):
        result = report(TRACES / job)
        who = ", ".join(f"rank {rank} {cause}" for rank, cause in causes(result).items())
        step, predicted = (result["what_if"][k] for k in ("step_ns", "step_without_stragglers_ns"))
        without = f", {predicted / MS:.1f} ms without" if who and predicted else ""
        print(f"{job}: {who or result['verdict']}; {step / MS:.1f} ms a step{without}")
        print(f"  {told(result)}")


def pipelines(folder: Path) -> None:
    """The real jobs in ../shared/pipelines. FILL=1 writes their unrecorded wait as an allreduce."""
    if not is_present(SHARED / "pipelines"):
        return
    python = os.environ.get("DDPTRACE_PYARROW_PYTHON", sys.executable)
    for job, (kind, ranks, known_s) in PIPELINES.items():
        for fill in ("", "1"):
            table, traces = SHARED / f"pipelines/{job}.parquet", folder / job
            run(python, SHARED / "tools/parquet-to-traces.py", table, traces, env={"FILL": fill})
            result = report(traces)
            shutil.rmtree(traces)
            print(f"{job}{', FILL=1' if fill else ''}: {told(result)}")
            print(f"  first should be {kind} {ranks}: {mark(opens_with(result, kind, ranks))}")
            if known_s and result["what_if"]["step_ns"]:
                predicted_s = step_without_first(result) / SECOND
                error = predicted_s / known_s - 1
                print(
                    f"  a step of {result['what_if']['step_ns'] / SECOND:.2f} s would take "
                    f"{predicted_s:.2f} s; the authors say {known_s} s, {error:+.1%} (target: 5%)"
                )


def is_near(value_ns: float, right_ms: float) -> bool:
    return abs(value_ns / (right_ms * MS) - 1) <= TOLERANCE


def ops_doubt_long_kernel(traces: Path) -> bool:
    result = json.loads(ddptrace("ops", "--format", "json", traces).stdout)
    excess_ns = max(row["excess_ns"] for row in result["across_ranks"])
    return bool(result["warnings"]) and excess_ns < 0.1 * SECOND


def blames(result: Any, rank: int) -> bool:
    return rank in named(result) or first(result).get("ranks") == [rank]


# For each case of cases.py, whether the report and the traces' folder give its right answer.
CASES: dict[str, Callable[[Any, Path], bool]] = {
    "gpu_clock": lambda result, _: (
        named(result) == [0]
        and opens_with(result, "slow_rank", [0])
        and is_near(step_without_first(result), 21)
    ),
    "custom_allreduce": lambda result, _: (
        causes(result) == {0: "host"}
        and opens_with(result, "slow_rank", [0])
        and is_near(first(result)["gain_ns_per_step"] or 0, 15)
    ),
    "three_of_four": lambda result, _: named(result) == [1],
    "slow_exit": lambda result, _: blames(result, 1) and set(named(result)) <= {1},
    "long_kernel": lambda _, traces: ops_doubt_long_kernel(traces),
    "start_skew": lambda result, _: (
        result["verdict"] == "balanced" and not any(f["ranks"] for f in result.get("findings", ()))
    ),
    "rotating_gc": lambda result, _: (
        result["verdict"] == "rotating" and opens_with(result, "gc", [])
    ),
}


def cases(folder: Path) -> None:
    """The small inputs after public bug reports that ../shared/tools/cases.py writes."""
    tool = SHARED / "tools/cases.py"
    if not is_present(tool):
        return
    listing = run(sys.executable, tool, status=1).stderr.splitlines()
    answers = dict(line.split(": ", 1) for line in listing[1:])
    for name, is_right in CASES.items():
        run(sys.executable, tool, name, folder / name)
        result = report(folder / name)
        print(f"{name}: {mark(is_right(result, folder / name))}. {answers[name]}")
        print(f"  {result['verdict']}; stragglers {causes(result)}; {told(result)}")

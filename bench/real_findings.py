"""Sets the first finding of real jobs beside their faults, and its gain beside the measured one."""

import os
import shutil
import statistics
from pathlib import Path
from typing import NamedTuple

from harness import MS, report
from real_jobs import RANKS_BY_KIND, WAYS, measured_step, obstacle, play


class Outcome(NamedTuple):
    is_right: bool
    error: float  # of the gain, as a share of the step with the fault
    is_held: bool  # by the interval


def judge(folder: Path, way: str, kind: str) -> Outcome:
    """Prints one row."""
    step = measured_step(folder / kind)
    measured = step - measured_step(folder / f"{kind}-fixed")
    findings = report(folder / kind).get("findings") or [{"kind": "none", "ranks": []}]
    first = findings[0]
    is_right = (first["kind"], first["ranks"]) == (kind, RANKS_BY_KIND[kind])
    gain, low, high = (first.get(f"gain_{key}") for key in ("ns_per_step", "low_ns", "high_ns"))
    has_interval = low is not None and high is not None
    error = ((gain or 0) - measured) / step
    found = " ".join(map(str, [first["kind"], *first["ranks"]]))
    predicted = "" if gain is None else f"{gain / MS:.1f}"
    interval = f"{low / MS:.1f} to {high / MS:.1f}" if has_interval else ""
    print(
        f"{kind:18}{way:10}{found:20}{'right' if is_right else 'WRONG':6}{step / MS:7.1f}"
        f"{predicted:>11}{interval:>16}{measured / MS:10.1f}{error:+8.1%}",
        flush=True,
    )
    return Outcome(is_right, error, has_interval and low <= measured <= high)


def real_findings(folder: Path) -> None:
    """A PyTorch job for each kind of finding, with and without its fault; times in ms a step.
    KINDS, WAYS and REPEATS choose which and how often."""
    kinds = os.environ.get("KINDS", "").replace(",", " ").split() or list(RANKS_BY_KIND)
    ways = os.environ.get("WAYS", "").replace(",", " ").split() or [*WAYS, "rig"]
    if unknown := (set(kinds) - set(RANKS_BY_KIND)) | (set(ways) - {*WAYS, "rig"}):
        raise SystemExit(f"no such kind or way: {', '.join(sorted(unknown))}")
    print(
        f"{'fault':18}{'way':10}{'first finding':26}{'step':>7}"
        f"{'predicted':>11}{'interval':>16}{'measured':>10}{'error':>8}"
    )
    outcomes = []
    for way in ways:
        playable = []
        for kind in kinds:
            if reason := obstacle(way, kind):
                print(f"{kind:18}{way:10}not played: {reason}")
            else:
                playable.append(kind)
        jobs = [job for kind in playable for job in (kind, f"{kind}-fixed")]
        for repeat in range(int(os.environ.get("REPEATS", 1)) if jobs else 0):
            play(folder / way, way, jobs, "--seed", repeat)
            outcomes += [judge(folder / way, way, kind) for kind in playable]
            shutil.rmtree(folder / way)
    right = [outcome for outcome in outcomes if outcome.is_right]
    print(f"the right first finding in {len(right)} of {len(outcomes)} jobs")
    if errors := [abs(outcome.error) for outcome in right]:
        print(
            f"their gains are off by {statistics.median(errors):.1%} of a step in the median, "
            f"{max(errors):.1%} at worst; {sum(o.is_held for o in right)} intervals hold the "
            "measured gain, which has two runs' noise of its own"
        )

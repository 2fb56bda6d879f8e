"""Sets the line of code that a report names beside the one that is at fault."""

import shutil
from itertools import product
from pathlib import Path

from harness import report
from real_places import EXPECTED, expected, found, play


def places(folder: Path) -> None:
    """A PyTorch job for each fault, launcher and preset: kind, cause, function, thread and line."""
    cases = list(product(EXPECTED, ("mpirun", "torchrun"), ("full", "light")))
    right = 0
    for fault, launcher, preset in cases:
        answer = found(report(play(folder / "run", fault, launcher, preset)))
        shutil.rmtree(folder / "run")
        is_right = answer == expected(fault)
        right += is_right
        verdict = "right" if is_right else "WRONG"
        print(f"{fault:14}{launcher:10}{preset:7}{verdict:7}{answer}", flush=True)
    print(f"right in {right} of {len(cases)} jobs")

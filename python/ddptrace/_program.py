"""Finds and runs the ddptrace program."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Sequence

# From this package to the folder that holds bin: in lib/pythonX.Y/site-packages, or by --target.
WAYS_TO_PREFIX = ("../../../..", "..")


class Error(RuntimeError):
    """The program could not be found, or refused its input. The text is its message."""


def find_program() -> str:
    """The one installed with this package comes first: a notebook's PATH often lacks it."""
    package = os.path.dirname(os.path.abspath(__file__))
    beside = (os.path.normpath(f"{package}/{way}/bin/ddptrace") for way in WAYS_TO_PREFIX)
    for candidate in (*beside, "ddptrace"):
        if program := shutil.which(candidate):
            return program
    raise Error("the ddptrace program is neither beside this package nor on PATH")


def run_program(arguments: Sequence[str]) -> str:
    """Its standard output."""
    done = subprocess.run(
        [find_program(), *arguments], stdin=subprocess.DEVNULL, capture_output=True
    )
    if done.returncode != 0:
        message = done.stderr.decode(errors="replace").strip()
        raise Error(message or f"ddptrace ended with status {done.returncode}")
    return done.stdout.decode(errors="replace")

"""Runs a benchmark's parts. Importing it puts the tests' helpers on the path."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests/support"))
sys.dont_write_bytecode = True


def run_parts(parts: list[Callable[[Path], None]], wanted: list[str]) -> None:
    for part in parts:
        if part.__name__ in wanted or not wanted:
            print(f"\n{part.__name__}: {part.__doc__}", flush=True)
            with tempfile.TemporaryDirectory(prefix="ddptrace-bench-") as scratch:
                part(Path(scratch))

"""What ddptrace.step() and ddptrace.phase() call in a recorded job.

The package that calls these may be of another release, so their names and arguments stay.
"""

from __future__ import annotations

import time

import _ddptrace_native as shared
import _ddptrace_phases as phases

end_script_step = shared.native.ddptrace_builtin(b"end_script_step")
loaded_at = time.monotonic_ns()


def end_step() -> None:
    if not shared.is_compiling():
        end_script_step(loaded_at)


def begin_phase(name: object) -> None:
    span = 0 if shared.is_compiling() else phases.name_id(str(name))
    if span:
        phases.begin_named(span)


def end_phase(name: object) -> None:
    span = 0 if shared.is_compiling() else phases.name_id(str(name))
    if span:
        phases.end_named(span)

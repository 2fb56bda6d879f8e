"""step() and phase(). The work is done by the hooks that `ddptrace record` puts into the job."""

from __future__ import annotations

import sys
from contextlib import ContextDecorator
from types import ModuleType


def find_hooks() -> ModuleType | None:
    try:
        hooks: ModuleType = sys.modules["_ddptrace_imports"].load_marks()
    except Exception:
        return None  # Not recorded, or started without the recorder's library.
    return hooks


hooks = find_hooks()


def step() -> None:
    """Ends a training step. Call it on every rank. Does nothing unless the job is recorded.

    From the first call on, an optimizer's step no longer ends one.
    """
    if hooks is not None:
        hooks.end_step()


class phase(ContextDecorator):
    """Names a span, in a `with` or as a decorator. Does nothing unless the job is recorded."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __enter__(self) -> None:
        if hooks is not None:
            hooks.begin_phase(self.name)

    def __exit__(self, *exception: object) -> None:
        if hooks is not None:
            hooks.end_phase(self.name)

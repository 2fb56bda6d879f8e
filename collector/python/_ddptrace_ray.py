"""Tells how a Ray Train worker's training function ended.

The process cannot: Ray catches the function's exception, and ends each worker with status 1.
"""

from __future__ import annotations

import functools
from typing import Any

import _ddptrace_crashes as crashes
from _ddptrace_native import Function, native


def watched(function: Function) -> Function:
    @functools.wraps(function)
    def with_outcome(*args: Any, **kwargs: Any) -> Any:
        native.ddptrace_set_finished(False)
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            native.ddptrace_set_finished(isinstance(error, SystemExit) and not error.code)
            crashes.record(error)
            raise
        native.ddptrace_set_finished(True)
        return result

    return with_outcome


def hook_runner(module: Any) -> None:
    run = module.ThreadRunner.run

    @functools.wraps(run)
    def run_watched(self: object, target: Function, *args: Any, **kwargs: Any) -> Any:
        return run(self, watched(target), *args, **kwargs)

    module.ThreadRunner.run = run_watched


def hook_old_runner(module: Any) -> None:
    """Of Ray Train's first version."""
    start = module.RunnerThread.start

    @functools.wraps(start)
    def start_watched(self: Any) -> Any:
        if getattr(self, "_target", None):
            self._target = watched(self._target)
        return start(self)

    module.RunnerThread.start = start_watched

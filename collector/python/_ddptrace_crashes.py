"""Records the exception that ends a process, and changes nothing of how Python reports it."""

from __future__ import annotations

import ctypes
import functools
import sys
import traceback
from typing import Any

from _ddptrace_native import native

LONGEST_MESSAGE, LONGEST_NAME = 1000, 300  # characters
LONGEST_RECORD = 24000  # bytes; LONGEST_EXCEPTION in trace/format/rank_format_life.h
LONGEST_CHAIN = 16

# Not the exceptions themselves, whose frames would keep the job's tensors alive.
recorded: set[tuple[int, type]] = set()


def piece(text: object, longest: int = LONGEST_NAME) -> bytes:
    return str(text)[:longest].replace("\0", "?").encode(errors="replace") + b"\0"


def describe(error: BaseException) -> bytes:
    try:
        message = str(error)
    except Exception:
        message = ""
    head = piece(type(error).__name__) + piece(" ".join(message.split()), LONGEST_MESSAGE)
    frames = list(traceback.walk_tb(error.__traceback__))
    # One that is still on its way up has not passed the outer frames yet.
    if frames and frames[0][0].f_back:
        frames[:0] = reversed(list(traceback.walk_stack(frames[0][0].f_back)))
    text = b""
    for frame, line in reversed(frames):
        code = frame.f_code
        more = piece(code.co_filename) + piece(code.co_name) + piece(line or 0)
        if len(head) + len(more) + len(text) > LONGEST_RECORD:
            break
        if not frame.f_globals.get("__name__", "").startswith("_ddptrace"):
            text = more + text
    return head + text


def is_known(error: BaseException | None) -> bool:
    """Also if it only arose while a known one was on its way up."""
    for _ in range(LONGEST_CHAIN):
        if error is None or (id(error), type(error)) in recorded:
            return error is not None
        error = error.__context__
    return False


def record(error: BaseException | None) -> None:
    """It counts for nothing if the rank then takes another step, or exits with 0."""
    try:
        if isinstance(error, SystemExit):
            error = error.__context__ if error.code else None
        if error is None or isinstance(error, (SystemExit, GeneratorExit)) or is_known(error):
            return
        recorded.add((id(error), type(error)))
        text = describe(error)
        native.ddptrace_exception(text, len(text))
    except Exception:
        pass  # The exit status still tells of the failure.


def watch_uncaught(_: object) -> None:
    """By an audit hook, which runs before sys.excepthook whoever has set that."""
    native.ddptrace_watch_exceptions(ctypes.py_object(record))


def watch_child_processes(_: object) -> None:
    """multiprocessing catches a child's exception itself, and so does PyTorch's spawn."""
    process = sys.modules["multiprocessing.process"].BaseProcess
    bootstrap, call_watched = process._bootstrap, native.ddptrace_builtin(b"call_watched")

    @functools.wraps(bootstrap)
    def watched_bootstrap(self: Any, *args: Any, **kwargs: Any) -> Any:
        recorded.clear()
        # Native code, which leaves no frame in the traceback that is printed.
        undo = functools.partial(vars(self).pop, "run")
        vars(self)["run"] = functools.partial(call_watched, undo, self.run)
        return bootstrap(self, *args, **kwargs)

    process._bootstrap = watched_bootstrap

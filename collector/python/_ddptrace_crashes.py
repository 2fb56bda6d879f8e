"""Records the exception that ends a process, and changes nothing of how Python reports it."""

from __future__ import annotations

import ctypes
import functools
import re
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


def split_message(error: BaseException) -> tuple[str, list[tuple[str, ...]]]:
    """The message on one line, and the (file, function, line) of a traceback that it quotes.

    That is how an error comes over from a worker. The quoted source lines are dropped.
    """
    try:
        text = str(error)
    except Exception:
        return "", []
    preamble, *quoted = re.split(
        r"(?:Exception Group )?Traceback \(most recent call last\):\n", text
    )
    if not quoted:
        return " ".join(text.split()), []
    # The last of a chain is the one that was raised. A group's members are drawn in a box.
    last = re.sub(r"(?m)^ +(\| |\+-.*)", "", quoted[-1])
    frames = re.findall(r'(?m)^  File "(.*)", line (\d+), in (.*)$', last)
    raised = re.sub(r"\A(  .*\n?)*", "", last)
    wrapper = re.match(r"Caught (\w+) (.*)\.\nOriginal ", preamble)  # PyTorch's ExceptionWrapper
    if wrapper:
        if wrapper[1] == type(error).__name__:
            raised = re.sub(rf"\A[\w.<>]*\b{wrapper[1]}\b:?", "", raised)
        preamble, raised = "", f"{raised} ({wrapper[2]})"
    return " ".join(f"{preamble} {raised}".split()), [(f, name, line) for f, line, name in frames]


def explain(error: BaseException) -> tuple[str, list[tuple[str, ...]]]:
    """Like split_message, with what the error was raised from."""
    message, frames = split_message(error)
    cause = error.__cause__
    for _ in range(LONGEST_CHAIN):
        if cause is None:
            break
        name, (more, quoted) = type(cause).__name__, split_message(cause)
        if name.endswith("RemoteTraceback"):  # A process pool's copy of this same error.
            frames = frames or quoted
        elif more not in message:
            message = f"{message} (caused by {name}: {more})".lstrip()
        cause = cause.__cause__
    return message, frames


def describe(error: BaseException) -> bytes:
    message, quoted = explain(error)
    head = piece(type(error).__name__) + piece(message, LONGEST_MESSAGE)
    frames = list(traceback.walk_tb(error.__traceback__))
    # One that is still on its way up has not passed the outer frames yet.
    if frames and frames[0][0].f_back:
        frames[:0] = reversed(list(traceback.walk_stack(frames[0][0].f_back)))
    own = [
        (frame.f_code.co_filename, frame.f_code.co_name, str(line or 0))
        for frame, line in frames
        if not frame.f_globals.get("__name__", "").startswith("_ddptrace")
    ]
    text = b""
    for place in reversed([*own, *quoted]):
        more = b"".join(map(piece, place))
        if len(head) + len(more) + len(text) > LONGEST_RECORD:
            break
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

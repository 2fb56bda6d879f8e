"""Marks checkpoints, evaluation, compiling and the script's record_function spans."""

from __future__ import annotations

import functools
import re
import sys
import weakref
from typing import Any

import _ddptrace_native as shared
from _ddptrace_native import Function, native, note, replace

# enum span_kind in trace/format/rank_format.h
CHECKPOINT, EVALUATION, COMPILE, RECOMPILE = range(6, 10)
LONGEST_NAME = 200
# Past this many, names that differ only in their numbers count as one.
MOST_EXACT_NAMES = 512
MOST_CACHED_NAMES = 16384

begin_named, end_named = map(native.ddptrace_builtin, (b"begin_named", b"end_named"))

name_ids: dict[str, int] = {}
span_ids: dict[str, int] = {}  # by a span's name; 0 for PyTorch's own
evaluated: list[weakref.ref[Any]] = []  # the module whose eval() opened the phase, if it is open
compiling: list[tuple[int, int]] = []  # the kind and name of the open compile


def name_id(name: str) -> int:
    name = name[:LONGEST_NAME]
    if name not in name_ids and len(name_ids) >= MOST_EXACT_NAMES:
        name = re.sub(r"\d+", "#", name)
    if name in name_ids:
        return name_ids[name]
    fresh = int(native.ddptrace_span_name(name.encode(errors="replace")))
    if fresh:
        name_ids[name] = fresh
    else:
        note("named spans have too many names, so those with new ones are left out.")
    return fresh


def saving(function: Function) -> Function:
    @functools.wraps(function)
    def with_checkpoint(*args: Any, **kwargs: Any) -> Any:
        # A tensor pickles its storage through torch.save, as when an object is sent to a peer.
        if (
            shared.is_compiling()
            or (args and type(args[0]).__name__.endswith("Storage"))
            or not native.ddptrace_pause_begin(CHECKPOINT)
        ):
            return function(*args, **kwargs)
        try:
            return function(*args, **kwargs)
        finally:
            native.ddptrace_pause_end(CHECKPOINT, 0)

    return with_checkpoint


def hook_save(torch: Any) -> None:
    replace(torch.serialization, "save", saving)


def hook_savers(module: Any) -> None:
    for name in ("save", "async_save", "save_state_dict", "save_file", "save_model"):
        if hasattr(module, name):
            replace(module, name, saving)


def note_mode(module: Any, trains: object) -> None:
    """The first module that leaves training is the outermost: its children come after it."""
    if not evaluated:
        if vars(module).get("training") and native.ddptrace_pause_begin(EVALUATION):
            evaluated.append(weakref.ref(module))
    elif trains and evaluated[0]() is module:
        evaluated.clear()
        native.ddptrace_pause_end(EVALUATION, 0)


def check_evaluation(trains: bool) -> None:
    """For the start of a phase. Lightning, for one, restores the mode without calling train()."""
    module = evaluated[0]() if evaluated else None
    if module is not None and vars(module).get("training"):
        note_mode(module, True)
    elif trains or module is None:
        # It was a part of the model being frozen.
        evaluated.clear()
        native.ddptrace_pause_cancel(EVALUATION)


def switching_mode(function: Function) -> Function:
    @functools.wraps(function)
    def train(self: Any, mode: bool = True) -> Any:
        # Only a first eval(), or a train() after it, gets past this.
        if not shared.is_traced() and bool(evaluated) is mode and not shared.is_compiling():
            note_mode(self, mode)
        return function(self, mode)

    return train


def hook_evaluation(torch: Any) -> None:
    torch.nn.Module.train = switching_mode(torch.nn.Module.train)


def describe_compile(args: tuple[Any, ...]) -> tuple[int, str]:
    trigger = getattr(args[0], "callback_trigger", None) if args else None
    if trigger is not None and trigger.name != "DYNAMO":
        return COMPILE, trigger.name.lower().replace("_", " ")
    attempt = sys.modules["torch._guards"].CompileContext.current_compile_id()
    if not getattr(attempt, "frame_compile_id", 0):
        return COMPILE, str(attempt or "")
    try:
        reason = (
            sys.modules["torch._dynamo.utils"].get_metrics_context()._metrics["recompile_reason"]
        )
    except (AttributeError, KeyError):
        reason = None
    # The reason starts with the id of the earlier attempt whose guard failed.
    text = re.sub(r"^\S+/\d+: ", "", " ".join(str(reason or "").split()))
    return RECOMPILE, f"{attempt}: {text}" if text else str(attempt)


def hook_compile(callback: Any) -> None:
    """On the class, since torch._dynamo.reset() forgets the callbacks that are registered."""
    handler = callback.CompilationCallbackHandler
    run_start, run_end = handler.run_start_callbacks, handler.run_end_callbacks

    @functools.wraps(run_start)
    def start(self: object, *args: Any, **kwargs: Any) -> Any:
        try:
            kind, detail = describe_compile(args)
        except Exception:
            kind, detail = COMPILE, ""
        if not compiling and native.ddptrace_pause_begin(kind):
            compiling.append((kind, name_id(detail) if detail else 0))
        return run_start(self, *args, **kwargs)

    @functools.wraps(run_end)
    def end(self: object, *args: Any, **kwargs: Any) -> Any:
        if compiling:
            native.ddptrace_pause_end(*compiling.pop())
        return run_end(self, *args, **kwargs)

    handler.run_start_callbacks, handler.run_end_callbacks = start, end


def learn_span(name: object) -> int:
    """Called by the hook on __enter__, whose caller tells the script's spans from PyTorch's."""
    if type(name) is not str:
        return 0
    frame = sys._getframe(1).f_back
    if frame and frame.f_code.co_name == "enter_context":
        frame = frame.f_back
    is_own = not frame or str(frame.f_globals.get("__name__")).startswith("torch.")
    if len(span_ids) == MOST_CACHED_NAMES:
        span_ids.clear()
    span_ids[name] = 0 if is_own else name_id(name)
    return span_ids[name]


def entering(function: Function) -> Function:
    @functools.wraps(function)
    def __enter__(self: Any) -> Any:
        result = function(self)
        if not shared.is_traced():
            span = span_ids.get(self.name)
            span = learn_span(self.name) if span is None else span
            if span and not shared.is_compiling():
                begin_named(span)
        return result

    return __enter__


def exiting(function: Function) -> Function:
    @functools.wraps(function)
    def __exit__(self: Any, exc_type: Any, exc_value: Any, traceback: Any) -> Any:
        if not shared.is_traced():
            span = span_ids.get(self.name)
            if span and not shared.is_compiling():
                end_named(span)
        return function(self, exc_type, exc_value, traceback)

    return __exit__


def hook_named_spans(torch: Any) -> None:
    span = torch.autograd.profiler.record_function
    span.__enter__, span.__exit__ = entering(span.__enter__), exiting(span.__exit__)


def functions_in_step() -> tuple[Function, ...]:
    """Those that may run while torch.compile watches for frames."""
    wrappers = (wrap(len) for wrap in (saving, switching_mode, entering, exiting))
    return (*wrappers, name_id, note, note_mode, check_evaluation, learn_span)

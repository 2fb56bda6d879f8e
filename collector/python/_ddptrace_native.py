"""What the hooks share: libddptrace.so, and how a function of PyTorch's is replaced."""

from __future__ import annotations

import ctypes
import sys
from typing import Any, Callable

Function = Callable[..., Any]

# PyDLL keeps the interpreter lock, so a hook never makes the job's threads switch.
native = ctypes.PyDLL(None)
native.ddptrace_builtin.restype = ctypes.py_object


def is_compiling() -> bool:
    """Replaced by PyTorch's own, which torch.compile folds to True and so drops our code."""
    return False


is_traced = is_compiling  # Cheaper, and true only in the code that torch.compile reads.


def find_compile_flag(torch: Any) -> None:
    global is_compiling, is_traced
    flag = getattr(getattr(torch, "compiler", None), "is_compiling", None)
    is_compiling = flag or getattr(torch._utils, "is_compiling", is_compiling)
    is_traced = getattr(getattr(torch, "compiler", None), "is_dynamo_compiling", is_compiling)


def note(sentence: str) -> None:
    native.ddptrace_note(sentence.encode(errors="replace"))


def replace(module: Any, name: str, wrap: Callable[[Function], Function]) -> None:
    """Also wherever its own package has imported it, so that pickle finds what it expects."""
    old = getattr(module, name)
    new, package = wrap(old), module.__name__.partition(".")[0]
    for key, other in list(sys.modules.items()):
        if key.partition(".")[0] == package and getattr(other, "__dict__", {}).get(name) is old:
            vars(other)[name] = new

"""What the hooks share: libddptrace.so, and how a function of PyTorch's is replaced."""

from __future__ import annotations

import ctypes
import sys
from typing import Any, Callable

Function = Callable[..., Any]

# PyDLL keeps the interpreter lock, so a hook never makes the job's threads switch.
native = ctypes.PyDLL(None)
native.ddptrace_builtin.restype = ctypes.py_object


def note(sentence: str) -> None:
    native.ddptrace_note(sentence.encode(errors="replace"))


def replace(module: Any, name: str, wrap: Callable[[Function], Function]) -> None:
    """Also wherever its own package has imported it, so that pickle finds what it expects."""
    old = getattr(module, name)
    new, package = wrap(old), module.__name__.partition(".")[0]
    for key, other in list(sys.modules.items()):
        if key.partition(".")[0] == package and getattr(other, "__dict__", {}).get(name) is old:
            vars(other)[name] = new

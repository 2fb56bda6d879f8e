"""python_lines.py LIBRARY: holds python_line_at to this Python's own lines, and counts them."""

import argparse
import asyncio.base_events
import ctypes
import dis
import inspect
import sys


class Text(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_char_p), ("length", ctypes.c_size_t)]


line_at = ctypes.CDLL(sys.argv[1]).python_line_at
line_at.argtypes = [ctypes.c_int, Text, ctypes.c_int, ctypes.c_int64]
minor = sys.version_info.minor


def ranges(code):
    if minor > 9:
        return code.co_lines()
    starts = [*dis.findlinestarts(code), (len(code.co_code), None)]
    return [(start, end, line) for (start, line), (end, _) in zip(starts, starts[1:])]


def check(code):
    table = code.co_linetable if minor > 9 else code.co_lnotab
    for start, end, line in ranges(code):
        for offset in range(start, end, 2):
            found = line_at(minor, Text(table, len(table)), code.co_firstlineno, offset)
            assert found == (line or 0), (code, offset, found, line)
    return len(code.co_code) // 2 + sum(check(c) for c in code.co_consts if inspect.iscode(c))


modules = (argparse, asyncio.base_events, inspect)
print(sum(check(compile(inspect.getsource(module), "", "exec")) for module in modules))

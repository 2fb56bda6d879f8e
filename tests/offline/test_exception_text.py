"""What is kept of an exception that quotes a traceback, or that has a cause."""

import runpy
import sys
import traceback
from concurrent.futures.process import _RemoteTraceback
from pathlib import Path
from unittest import TestCase, mock

import pytest

SOURCE = Path(__file__).parents[2] / "collector/python/_ddptrace_crashes.py"


def describe(error):
    """The message, and the functions from the outermost."""
    with mock.patch.dict(sys.modules, _ddptrace_native=mock.Mock()):
        record = runpy.run_path(str(SOURCE))["describe"](error)
    assert b"text of the source" not in record
    _, message, *frames = record.decode().split("\0")
    return message, frames[1::3]


def fail(error):
    raise error  # text of the source


def printed(error, cause=None):
    error.__cause__ = cause
    try:
        fail(error)
    except Exception:
        return traceback.format_exc()


def wrapped(error, cause=None):
    return f"Caught {type(error).__name__} in worker 0.\nOriginal {printed(error, cause)}"


@pytest.mark.parallel
class ExceptionText(TestCase):
    def test_a_workers_error_gives_its_message_and_frames(self):
        earlier = OSError("no disk")
        printed(earlier)
        for cause in (None, earlier):
            self.assertEqual(
                describe(ValueError(wrapped(ValueError("bad\n  batch"), cause))),
                ("bad batch (in worker 0)", ["printed", "fail"]),
            )

    def test_its_type_is_kept_if_another_stands_in(self):
        message, _ = describe(RuntimeError(wrapped(OSError("no disk"))))
        self.assertEqual(message, "OSError: no disk (in worker 0)")

    def test_any_quoted_traceback_is_read(self):
        self.assertEqual(
            describe(RuntimeError(f"It failed:\n{printed(OSError('no disk'))}")),
            ("It failed: OSError: no disk", ["printed", "fail"]),
        )

    def test_a_pools_traceback_gives_the_frames(self):
        error = OSError("no disk")
        error.__cause__ = _RemoteTraceback(f'\n"""\n{printed(OSError("no disk"))}"""')
        self.assertEqual(describe(error), ("no disk", ["printed", "fail"]))

    def test_causes_are_told_once_even_in_a_cycle(self):
        error, cause = RuntimeError("worker exited"), OSError("killed by signal")
        error.__cause__, cause.__cause__ = cause, error
        self.assertEqual(describe(error)[0], "worker exited (caused by OSError: killed by signal)")

"""Collects the cmocka programs, adds the implied markers, and keeps timed jobs apart.

docs/testing.md describes the markers.
"""

import fcntl
import os
import tempfile
from pathlib import Path

import pytest

from cmocka import UNIT, Program
from harness import ENVIRONMENT

TESTS = Path(__file__).parent


def pytest_configure(config):
    if not hasattr(config, "workerinput"):  # xdist starts its workers later, with our environment
        lock = tempfile.NamedTemporaryFile(prefix="ddptrace-lock-")
        config.add_cleanup(lock.close)
        os.environ["DDPTRACE_TEST_LOCK"] = lock.name


def pytest_collect_file(file_path, parent):
    if file_path.is_relative_to(UNIT) and file_path.match("test_*.c"):
        return Program.from_parent(parent, path=file_path)


def runs_alone(item):
    return bool(item.get_closest_marker("live") and not item.get_closest_marker("parallel"))


@pytest.hookimpl(tryfirst=True)  # before -m looks at the markers
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(item.path.relative_to(TESTS).parts[0])
        if hasattr(getattr(item, "module", None), "SANITIZED"):
            item.add_marker("differs_by_build")
        if item.path.name == "test_ring.c":  # support/tsan.supp hides the ring in live jobs
            item.add_marker("threads")
    # So that no worker waits for its turn while there is a test that it could run.
    items.sort(key=runs_alone)


@pytest.hookimpl(wrapper=True, tryfirst=True)  # outside the timeout, which waiting must not use up
def pytest_runtest_protocol(item):
    with open(os.environ["DDPTRACE_TEST_LOCK"], "r+") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if runs_alone(item) else fcntl.LOCK_SH)
        return (yield)


@pytest.fixture(scope="session", autouse=True)
def temporary_folder_of_the_worker():
    """An mpirun that ends removes Open MPI's folder there, even as another is about to use it."""
    with tempfile.TemporaryDirectory(prefix="ddptrace-", ignore_cleanup_errors=True) as folder:
        ENVIRONMENT["TMPDIR"] = folder
        yield

"""Collects the cmocka programs, and marks each test with its folder. See docs/testing.md."""

from pathlib import Path

import pytest

from cmocka import Program

TESTS = Path(__file__).parent


def pytest_collect_file(file_path, parent):
    if file_path.match("unit/test_*.c"):
        return Program.from_parent(parent, path=file_path)


@pytest.hookimpl(tryfirst=True)  # before -m looks at the markers
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(item.path.relative_to(TESTS).parts[0])

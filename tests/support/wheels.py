"""Finds the wheels that `make wheel` built, and installs them."""

import platform
import sys
import zipfile

from harness import BUILD, run

HOST = platform.machine()


def wheel_for(machine=HOST):
    (wheel,) = BUILD.glob(f"dist/ddptrace-*_{machine}.whl")
    return wheel


def new_environment(folder, *requirement):
    """A virtual environment that holds only that."""
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", *requirement)
    return folder


def unpack(wheel, folder):
    """Its program, as pip would place it. This also serves for another machine's wheel."""
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    (program,) = folder.glob("*.data/data/bin/ddptrace")
    program.chmod(0o755)
    return program

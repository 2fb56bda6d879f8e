"""Finds a CPython of each version whose stacks can be read.

Run as a program, it installs the missing ones from conda-forge, if micromamba is there.
"""

import functools
import os
import shutil
import subprocess
from pathlib import Path

from harness import ROOT

VERSIONS = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.14t"]  # t is free-threaded
DOWNLOADS = ROOT / os.environ.get("DDPTRACE_DOWNLOADS", "build")
PY_SPY = DOWNLOADS / "py-spy/bin/py-spy"
INSTALLED = DOWNLOADS / "pythons"
PYENV = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")) / "versions"


@functools.cache
def find_python(version):
    """The path of its program, or None."""
    name = f"python{version}"
    candidates = [INSTALLED / version / "bin" / name, *PYENV.glob(f"{version}.*/bin/{name}")]
    for program in filter(shutil.which, [*candidates, name]):
        ask = "import ctypes, sys; sys.stdout.write(sys.executable)"
        answer = subprocess.run([program, "-c", ask], capture_output=True, text=True)
        if answer.returncode == 0:
            return Path(answer.stdout)
    return None


def install(version):
    print(f"Installing Python {version} from conda-forge into {INSTALLED / version}", flush=True)
    package = f"python-freethreading={version[:-1]}" if "t" in version else f"python={version}"
    options = ["-y", "-q", "-p", INSTALLED / version, "-c", "conda-forge", package]
    if subprocess.run(["micromamba", "create", *options], stdout=subprocess.DEVNULL).returncode:
        print(f"That failed, so the tests of Python {version} will be skipped.")


if __name__ == "__main__":
    for wanted in VERSIONS:
        if shutil.which("micromamba") and not find_python(wanted):
            install(wanted)

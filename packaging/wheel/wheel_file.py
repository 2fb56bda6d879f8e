"""The wheel's format and metadata."""

from __future__ import annotations

import base64
import hashlib
import re
import stat
import zipfile
from pathlib import Path

from programs import OLDEST_GLIBC, ROOT, Files, files_in

VERSION = (ROOT / "base/version.h").read_text().split('"')[1]
NAME = f"ddptrace-{VERSION}"
ELF = b"\x7fELF"


def metadata(licences: Files) -> bytes:
    fields = [
        "Metadata-Version: 2.4",
        "Name: ddptrace",
        f"Version: {VERSION}",
        "Summary: Says what slows a distributed training job, where, and what a fix would gain",
        "Requires-Python: >=3.9",
        "Provides-Extra: pandas",
        'Requires-Dist: pandas>=2; extra == "pandas"',
        "Classifier: Operating System :: POSIX :: Linux",
        "Classifier: Typing :: Typed",
        *(f"License-File: {name}" for name in sorted(licences)),
        "Description-Content-Type: text/markdown",
    ]
    return "\n".join([*fields, "", ""]).encode() + (ROOT / "README.md").read_bytes()


def manylinux_tag(files: Files, machine: str) -> str:
    """From what the files ask for: a newer distribution's libraries may need a newer glibc."""
    binaries = b"".join(data for data in files.values() if data.startswith(ELF))
    needed = max([OLDEST_GLIBC, *map(int, re.findall(rb"\0GLIBC_2\.(\d+)", binaries))])
    # pip before 20.3 knows only the second name.
    alias = f".manylinux2014_{machine}" if needed == 17 else ""
    return f"manylinux_2_{needed}_{machine}{alias}"


def record_line(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
    return f"{name},sha256={digest},{len(data)}\n"


def write_wheel(folder: Path, platform: str, prefix: Files, licences: Files) -> Path:
    """`prefix` lands in the environment's own folder, so its bin/ddptrace is the program itself."""
    info = f"{NAME}.dist-info"
    tags = "".join(f"Tag: py3-none-{tag}\n" for tag in platform.split("."))
    header = f"Wheel-Version: 1.0\nGenerator: ddptrace\nRoot-Is-Purelib: false\n{tags}"
    members = dict(sorted(files_in(ROOT / "python", "ddptrace/*").items()))
    members |= {f"{NAME}.data/data/{name}": prefix[name] for name in sorted(prefix)}
    members |= {f"{info}/licenses/{name}": licences[name] for name in sorted(licences)}
    members |= {f"{info}/METADATA": metadata(licences), f"{info}/WHEEL": header.encode()}
    record = "".join(record_line(name, data) for name, data in members.items())
    members[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{NAME}-py3-none-{platform}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in members.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (stat.S_IFREG | (0o755 if data.startswith(ELF) else 0o644)) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return path

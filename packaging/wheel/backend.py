"""Builds wheels: for pip, as a PEP 517 backend, and for `make wheel`.

backend.py BUILD ARCHITECTURE...    (from the root of the sources)
"""

from __future__ import annotations

import io
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Optional

import programs
from libraries import DEBIAN_ARCHITECTURES, Libraries, can_fetch
from wheel_file import NAME, manylinux_tag, metadata, write_wheel

Settings = Optional[Mapping[str, object]]
HOST = platform.machine()


def build_portable(work: Path, machines: Sequence[str], out: Path) -> list[Path]:
    wheels, shared_files = [], {}
    # The host's program is built in any case, as it prints the man page.
    for machine in dict.fromkeys([HOST, *machines]):
        print(f"Building for {machine} and glibc 2.{programs.OLDEST_GLIBC}", flush=True)
        build, libraries = work / machine, Libraries(work / f"{machine}-libraries", machine)
        libraries.fetch()
        settings = programs.portable_settings(libraries)
        files = programs.build_programs(build, settings) | programs.bundle(build, libraries)
        if machine == HOST:
            shared_files = programs.build_shared_files(build, settings)
        # Zig links glibc's start-up code, and may link its own runtime.
        licences = libraries.licences() | {
            "Zig": (programs.zig_folder() / "LICENSE").read_bytes(),
            "glibc": (programs.zig_folder() / "lib/libc/glibc/LICENSES").read_bytes(),
        }
        if machine in machines:
            tag = manylinux_tag(files, machine)
            wheels.append(write_wheel(out, tag, files | shared_files, licences))
    return wheels


def build_native(work: Path, out: Path) -> Path:
    build, settings = work / "native", programs.native_settings()
    files = programs.build_programs(build, settings) | programs.build_shared_files(build, settings)
    return write_wheel(out, f"linux_{HOST}", files, {})


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """make cannot take a path with a space."""
    parent = "/tmp" if " " in tempfile.gettempdir() else None
    return tempfile.TemporaryDirectory(prefix="ddptrace-", dir=parent)


def is_portable(settings: Settings) -> bool:
    wants_native = str((settings or {}).get("native", "false")).lower() != "false"
    return not wants_native and HOST in DEBIAN_ARCHITECTURES and can_fetch()


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    requirements = Path(__file__).with_name("requirements.txt").read_text().split()
    return requirements if is_portable(config_settings) else []


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    if not shutil.which("make"):
        sys.exit("Building ddptrace needs make. Install it, or use a wheel made by `make wheel`.")
    with scratch_folder() as work:
        if is_portable(config_settings):
            try:
                return build_portable(Path(work), [HOST], Path(wheel_directory))[0].name
            except (subprocess.CalledProcessError, ImportError) as error:
                print(f"{error}\nTrying this machine's compiler and libraries instead.", flush=True)
        try:
            return build_native(Path(work), Path(wheel_directory)).name
        except subprocess.CalledProcessError:
            sys.exit(
                "ddptrace could not be built here; the cause is above. A wheel from `make wheel` "
                "on a Debian machine or container installs with no compiler and no root."
            )


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: Settings = None
) -> str:
    """Spares pip a second build."""
    info = Path(metadata_directory, f"{NAME}.dist-info")
    info.mkdir()
    (info / "METADATA").write_bytes(metadata({}))
    return info.name


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    """The tarball of `make dist`, with the metadata that an index wants."""
    name, info = f"{NAME}.tar.gz", metadata({})
    with scratch_folder() as work:
        programs.make(Path(work), "dist")
        path = Path(sdist_directory, name)
        with tarfile.open(Path(work, name)) as sources, tarfile.open(path, "w:gz") as sdist:
            for member in sources:
                sdist.addfile(member, sources.extractfile(member))
            entry = tarfile.TarInfo(f"{NAME}/PKG-INFO")
            entry.size = len(info)
            sdist.addfile(entry, io.BytesIO(info))
    return name


def main(build: str, *machines: str) -> None:
    if not can_fetch():
        sys.exit("make wheel takes its libraries from apt: run it on Debian, or in its container.")
    for machine in {HOST, *machines} - set(DEBIAN_ARCHITECTURES):
        sys.exit(f"There are wheels for {' and '.join(DEBIAN_ARCHITECTURES)}, not {machine}.")
    folder = Path(build)
    try:
        for wheel in build_portable(folder / "wheel", machines, folder / "dist"):
            print(f"Made {build}/dist/{wheel.name}")
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error.cmd[0]} failed; the cause is above.")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Runs make, and says which of its products go where in a wheel."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from libraries import Libraries

ROOT = Path(__file__).resolve().parents[2]
OLDEST_GLIBC = 17
LIBRARY_FOLDER = "libexec/ddptrace"
# Apart from our own, whose folder may be put on a job's LD_LIBRARY_PATH.
BUNDLED_FOLDER = f"{LIBRARY_FOLDER}/bundled"

Files = dict[str, bytes]  # by their paths below the prefix


def make(build: Path, *arguments: str) -> None:
    """With no MPI: the machine that installs the wheel may have another."""
    own = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL")
    environment = {name: value for name, value in os.environ.items() if name not in own}
    for name in ("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"):
        environment.setdefault(name, str(build.resolve().parent / "zig-cache"))
    jobs = f"-j{min(len(os.sched_getaffinity(0)), 16)}"  # login nodes are shared
    command = ["make", "-s", jobs, f"BUILD={build}", "MPICC=false", *arguments]
    subprocess.run(command, cwd=ROOT, env=environment, check=True, stdout=subprocess.DEVNULL)


def folder_flag() -> str:
    return shlex.quote(f'-DLIBRARY_FOLDER="{LIBRARY_FOLDER}"')


def native_settings() -> list[str]:
    return [f"CPPFLAGS={os.environ.get('CPPFLAGS', '')} {folder_flag()}"]


def zig_folder() -> Path:
    import ziglang

    return Path(ziglang.__file__).parent


def portable_settings(libraries: Libraries) -> list[str]:
    """Zig is a C compiler that knows the symbols of every glibc, for both architectures."""
    # Through a link, since make cannot take a path with a space.
    zig = libraries.folder / "zig"
    zig.symlink_to(zig_folder() / "zig")
    search = f"-Wl,-rpath,$$ORIGIN/../{BUNDLED_FOLDER}"
    sources = ["packaging/wheel/old_glibc.c", "packaging/wheel/no_decryption.c"]
    linked = [*sources, *libraries.linked(), "-pie", search]
    return [
        f"CC={zig} cc -target {libraries.machine}-linux-gnu.2.{OLDEST_GLIBC}",
        f"CJSON_FLAGS=-I{libraries.include}/cjson",
        f"CPPFLAGS=-isystem {libraries.include} -isystem {libraries.include}/{libraries.lib.name} "
        f"-include packaging/wheel/old_glibc.h -DLINK_LIBARCHIVE {folder_flag()}",
        # With no fused multiply-add, both architectures give the same figures.
        "CFLAGS=-O2 -g0 -fPIC -fomit-frame-pointer -ffp-contract=off "
        "-ffunction-sections -fdata-sections",
        "LDFLAGS=-s -Wl,--gc-sections",
        f"LIBS={shlex.join(map(str, linked))} -lm -ldl",
    ]


def build_programs(build: Path, settings: list[str]) -> Files:
    (build / "bin/ddptrace").unlink(missing_ok=True)  # make does not know of the libraries
    make(build, *settings, "all")
    return {
        "bin/ddptrace": (build / "bin/ddptrace").read_bytes(),
        f"{LIBRARY_FOLDER}/libddptrace.so": (build / "lib/libddptrace.so").read_bytes(),
    }


def build_shared_files(build: Path, settings: list[str]) -> Files:
    """The same for every architecture. The man page comes from running the program."""
    prefix = build / "prefix"
    shutil.rmtree(prefix, ignore_errors=True)
    make(build, *settings, "install", f"PREFIX={prefix}", "DESTDIR=")
    return files_in(prefix, "share/**/*")


def bundle(build: Path, libraries: Libraries) -> Files:
    """They also go beside the built program, which can then run."""
    (build / BUNDLED_FOLDER).mkdir(parents=True, exist_ok=True)
    for library in libraries.shared():
        shutil.copyfile(library, build / BUNDLED_FOLDER / library.name)
    return files_in(build, f"{BUNDLED_FOLDER}/*")


def files_in(folder: Path, pattern: str) -> Files:
    paths = (path for path in folder.glob(pattern) if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}

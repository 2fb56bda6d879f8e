"""The libraries that a wheel bundles: the distribution's builds, with its security fixes."""

from __future__ import annotations

import re
import shutil
import subprocess
from pathlib import Path

DEBIAN_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}

# By the name of each library's licence file: the package that has the licence, then the others.
PACKAGES = {
    "bzip2": ("libbz2-1.0", "libbz2-dev"),
    "cJSON": ("libcjson1", "libcjson-dev"),
    "GCC": ("gcc-{gcc}-base", "libgcc-{gcc}-dev"),
    "ISA-L": ("libisal2", "libisal-dev"),
    "libarchive": ("libarchive-dev",),
    "SQLite": ("libsqlite3-dev",),
    "xz": ("liblzma-dev",),
    "zlib": ("zlib1g-dev",),
    "zstd": ("libzstd-dev",),
}
COMMON_LICENCES = ("Apache-2.0", "GPL-3", "LGPL-2.1")
STATIC = ("sqlite3", "archive", "zstd", "lzma", "bz2", "z")
# These have no static build.
CJSON, ISAL = "libcjson.so.1", "libisal.so.2"


def can_fetch() -> bool:
    return bool(shutil.which("apt-get") and shutil.which("dpkg-deb"))


class Libraries:
    """Packages of one architecture, unpacked in a folder."""

    def __init__(self, folder: Path, machine: str) -> None:
        self.folder, self.machine = folder, machine
        self.packages: dict[str, list[str]] = {}
        self.include = folder / "usr/include"
        self.lib = folder / f"usr/lib/{machine}-linux-gnu"

    def fetch(self) -> None:
        """With lists of its own, apt needs no rights and changes nothing on the machine."""
        shutil.rmtree(self.folder, ignore_errors=True)
        state = self.folder.resolve() / "apt"
        (state / "partial").mkdir(parents=True)
        architecture = DEBIAN_ARCHITECTURES[self.machine]
        settings = {
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "APT::Sandbox::User": "root",  # only root would switch to another
            "Dir::Cache": state,
            "Dir::State::Lists": state,
            "Dir::State::status": "/dev/null",
        }
        options = [f"-o{key}={value}" for key, value in settings.items()]
        apt = ["apt-get", "-qq", *options]
        # Another repository of the machine's may fail. If ours did, the download will say so.
        subprocess.run([*apt, "update"], check=False)
        known = subprocess.check_output(["apt-cache", *options, "pkgnames", "libgcc-"], text=True)
        gcc = min(re.findall(r"(?m)^libgcc-(\d+)-dev$", known), key=int, default="")
        for library, group in PACKAGES.items():
            self.packages[library] = [name.format(gcc=gcc) for name in group]
        names = [name for group in self.packages.values() for name in group]
        subprocess.run([*apt, "download", *names], cwd=state, check=True)
        for package in sorted(state.glob("*.deb")):
            subprocess.run(["dpkg-deb", "-x", package, self.folder], check=True)
            shutil.move(package, self.folder)
        shutil.rmtree(state)

    def linked(self) -> list[Path]:
        """Without libgcc, Zig's runtime is linked, and its slow memcpy replaces glibc's."""
        libgcc = self.folder.glob("usr/lib/gcc/*/*/libgcc.a")
        return [self.lib / CJSON, *(self.lib / f"lib{name}.a" for name in STATIC), *libgcc]

    def shared(self) -> list[Path]:
        return [self.lib / CJSON, self.lib / ISAL]

    def licences(self) -> dict[str, bytes]:
        """Each starts with the package's version, so that a scanner's advisory can be checked."""
        texts = {}
        for library, (package, *_) in self.packages.items():
            (file,) = self.folder.glob(f"{package}_*.deb")
            query = ["dpkg-deb", "--show", "--showformat=From ${Package} ${Version}.\n\n"]
            copyright = self.folder / "usr/share/doc" / package / "copyright"
            texts[library] = subprocess.check_output([*query, file]) + copyright.read_bytes()
        # Those files refer to such texts, which every Debian machine has.
        for name in COMMON_LICENCES:
            texts[name] = Path("/usr/share/common-licenses", name).read_bytes()
        return texts

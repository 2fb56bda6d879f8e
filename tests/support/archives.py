"""Makes archives and packed files in memory, with no date: each run makes the same bytes."""

import gzip
import io
import struct
import tarfile
import zipfile


def gzipped(data):
    return gzip.compress(data, mtime=0)


def zstd(data):
    """One frame of blocks that are stored as they are (RFC 8878)."""
    pieces = [data[at : at + 50_000] for at in range(0, len(data), 50_000)]
    blocks = (
        struct.pack("<I", len(piece) << 3 | (piece is pieces[-1]))[:3] + piece for piece in pieces
    )
    return b"\x28\xb5\x2f\xfd\0\x38" + b"".join(blocks)


def tar(files):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return out.getvalue()


def zip_of(files, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return out.getvalue()

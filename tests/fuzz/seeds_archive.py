"""Seeds for fuzz_archive: archives with copies, a rerun and more archives in them."""

import bz2
import json
import lzma
import zipfile

from archives import gzipped, tar, zip_of, zstd


def trace(rank, start):
    step = {"ph": "X", "cat": "user_annotation", "name": "ProfilerStep#1", "pid": 1, "tid": 1}
    events = [step | {"ts": start, "dur": 9, "args": {"External id": 1}}]
    info = {"rank": rank, "world_size": 2}
    return json.dumps({"distributedInfo": info, "traceEvents": events}).encode()


def seeds(scratch):
    files = {
        "a/rank0.json": trace(0, 5),
        "a/rank0 (1).json.gz": gzipped(trace(0, 5)),
        "a/rank1.json.zst": zstd(trace(1, 5)),
        "b/rank0.json": trace(0, 99),
        "__MACOSX/._rank0.json": b"\0",
    }
    yield zip_of(files)
    yield tar({"inner.zip": zip_of(files, zipfile.ZIP_STORED), "job.o1": b"text\n"})
    for pack in (gzipped, lzma.compress, bz2.compress, zstd):
        yield pack(tar(files))
    yield zstd(trace(0, 5))

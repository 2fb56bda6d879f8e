"""Exports as files, and as the SQL that makes them."""

import sqlite3
from contextlib import closing

import gpusim
from archives import gzipped
from gpusim import nsight
from nsight_cases import mpi_job, odd_export


def as_sql(path):
    with closing(sqlite3.connect(path)) as database:
        return "\n".join(
            line for line in database.iterdump() if line.startswith(("CR", "IN"))
        ).encode()


def seeds(scratch):
    odd = odd_export().save(scratch / "odd.sqlite")
    yield from (odd.read_bytes(), gzipped(odd.read_bytes()), as_sql(odd))
    yield as_sql(mpi_job(ranks=2, steps=4).save(scratch / "mpi.sqlite"))
    small = {"layers": 2, "buckets": 1, "microbatches": 2}
    for layout, payloads in (("ddp", "json"), ("pipeline", "blobs")):
        run = gpusim.simulate(gpusim.Job(layout, 2, 2, experts=layout == "ddp", **small))
        capture = nsight.Capture(operators=False, payloads=payloads, from_start=True)
        yield as_sql(nsight.export_of(run, [0, 1], capture=capture).save(scratch / "both.sqlite"))
    files = sorted(nsight.write_by_rank(run, scratch / "ranks", capture).iterdir())
    yield b"\n@@\n".join(map(as_sql, files))

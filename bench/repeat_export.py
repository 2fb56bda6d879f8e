"""Makes an export of Nsight Systems longer: repeat_export.py EXPORT.sqlite[.gz] TIMES OUT.sqlite"""

import gzip
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

KINDS = ("RUNTIME", "KERNEL", "MEMCPY", "MEMSET")
TABLES = ("NVTX_EVENTS", *(f"CUPTI_ACTIVITY_KIND_{kind}" for kind in KINDS))


def span_of(database: sqlite3.Connection, tables: list[str], first: str, last: str) -> int:
    rows = " UNION ALL ".join(f"SELECT {first} AS a, {last} AS b FROM {name}" for name in tables)
    return int(database.execute(f"SELECT max(b) - min(a) + 1 FROM ({rows})").fetchone()[0])


def repeat(database: sqlite3.Connection, times: int) -> None:
    present = {row[0] for row in database.execute("SELECT name FROM sqlite_master")}
    tables = [name for name in TABLES if name in present]
    of_cuda = [name for name in tables if name != "NVTX_EVENTS"]
    shifts = dict.fromkeys(("start", "end"), span_of(database, tables, "start", "end"))
    shifts["correlationId"] = span_of(database, of_cuda, "correlationId", "correlationId")
    for table in tables:
        columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
        values = ", ".join(
            f"[{c}] + :n * {shifts[c]}" if c in shifts else f"[{c}]" for c in columns
        )
        (last,) = database.execute(f"SELECT max(rowid) FROM {table}").fetchone()
        database.executemany(
            f"INSERT INTO {table} SELECT {values} FROM {table} WHERE rowid <= {last or 0}",
            ({"n": n} for n in range(1, times)),
        )


if __name__ == "__main__":
    source, target = Path(sys.argv[1]), Path(sys.argv[3])
    data = source.read_bytes()
    target.write_bytes(gzip.decompress(data) if source.suffix == ".gz" else data)
    with closing(sqlite3.connect(target)) as connection, connection:
        repeat(connection, int(sys.argv[2]))

"""Runs the fuzz targets from seeds that it makes: run.py SECONDS [TARGET...].

With 0 seconds, each replays a fixed set of mutations: libFuzzer's own search takes another path on
each run, even with -seed. Otherwise it searches, and what it finds is kept in the build folder for
the next time.
"""

import importlib
import json
import os
import re
import struct
import subprocess
import sys
import tempfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

import gpusim  # noqa: E402
from archives import gzipped  # noqa: E402
from harness import BUILD, ROOT, SECOND  # noqa: E402
from mutations import mutations  # noqa: E402
from old_steps import write_long_job  # noqa: E402
from rank_files import STEP, RankFile, chunk  # noqa: E402
from stack_files import profiled_job, sampled_job, write_all  # noqa: E402

SHORT_RUNS = 2000
COMMANDS, MISHAPS = 11, 7  # what the first byte chooses from
NEXT_FILE, NEXT_CHUNK = b"\n@@\n", b"\n##\n"

ODD_TRACE = b"""{"baseTimeNanoseconds": 1700000000000000000, "host_name": "n", "traceEvents": [
{"ph":"M","name":"process_name","pid":1,"tid":0,"args":{"name":"p"}},
{"ph":"M","name":"thread_sort_index","pid":1,"tid":1,"args":{"sort_index":3}},
{"ph":"B","cat":"user_annotation","name":"ProfilerStep#1","pid":1,"tid":1,"ts":1,"args":{"a":1}},
{"ph":"X","cat":"python_function","name":"a.py(1): f","pid":1,"tid":1,"ts":2,"dur":90},
{"ph":"X","cat":"cpu_op","name":"aten::mm","pid":1,"tid":1,"ts":3.5,"dur":9,"args":{"External id":1,
 "Input Dims":[[2,3],[[1]]],"Sequence number":4,"Fwd thread id":1,"Call stack":"a;b","x":nan,}},
{"ph":"X","cat":"user_annotation","name":"say "hi", \\ \xff","pid":1,"tid":1,"ts":9,"dur":9},
{"ph":"X","cat":"user_annotation","name":"gloo:all_reduce","pid":1,"tid":2,"ts":20,"dur":9},
{"ph":"X","cat":"user_annotation","name":"gloo:send","pid":1,"tid":2,"ts":30,"dur":9},
{"ph":"i","name":"[memory]","pid":1,"tid":1,"ts":4,"s":"t","args":{"Bytes":8,"Device Type":1}},
{"ph":"s","id":1,"cat":"ac2g","name":"f","pid":1,"tid":1,"ts":4},
{"ph":"f","id":1,"cat":"ac2g","name":"f","pid":0,"tid":7,"ts":6,"bp":"e"},
{"ph":"C","name":"c","pid":1,"ts":5,"args":{"v":1e3}},{"ph":"E","pid":1,"tid":1,"ts":99,"args":{"b":2}}
]}"""
TABLE = b"""title
-------  ------------  ------------
Name  Self CPU %  Self CPU  CPU total %  CPU total  CPU time avg  Self CUDA  Self CUDA %  \
CUDA total  CPU Mem  Self CUDA Mem  # of Calls  Input Shapes  Source Location  Total MFLOPs
-------  ------------  ------------
aten::mm  1.0%  2.5ms  3.0%  4.0s  1.0us  7.0us  NaN  8.0us  -1.5 Kb  0 B  12  \
[[2, 3], []]  --  a.py(1): f
  <built-in method b>

gloo:all_reduce  0.00%  0.000us  0  4.0s  1.0us  0.0us  0%  0.0us  0 b  3 GB  1  []  1.5  b.py(2): g
-------  ------------  ------------
Self CPU time total: 9.000s
Self CUDA time total: 1.000ms
"""


def files_in(folder):
    return [path.read_bytes() for path in sorted(folder.iterdir())]


def trace_seeds(scratch):
    yield ODD_TRACE
    yield gzipped(ODD_TRACE[:200]) + gzipped(ODD_TRACE[200:])
    yield NEXT_FILE.join(files_in(profiled_job(scratch / "with_stack")))
    for era in ("new", "sized", "old"):
        job = gpusim.plain_job(2, 4, layers=1, buckets=1, delay=gpusim.slow(1), era=era)
        yield NEXT_FILE.join(files_in(gpusim.simulate(job).write(scratch / era)))
    for layout in ("ddp", "pipeline"):
        small = {"layers": 2, "buckets": 1, "microbatches": 2}
        job = gpusim.Job(layout, 2, 3, faults=[gpusim.Fault(0, "input", 0.5)], **small)
        gpusim.simulate(job).write(scratch / layout)
        yield NEXT_FILE.join(files_in(scratch / layout))


def unpacked(data):
    chunks, at = [], 12
    while at < len(data):
        size, time = struct.unpack_from("<I4x8s", data, at + 8)
        chunks.append(time + zlib.decompress(data[at + 28 : at + 28 + size]))
        at += 28 + size
    return NEXT_CHUNK.join(chunks)


def rank_file_seeds(scratch):
    for rank in range(2):
        file = RankFile(rank, 2)
        file.train(5)
        file.call(5, 0.6 + rank, None)
        file.end(9)
        file.write(scratch / "hung")
    recorded = {path.parent for path in (ROOT / "tests/data").rglob("*.ddpt")}
    for folder in (
        scratch / "hung",
        write_all(sampled_job(steps=6), scratch / "sampled"),
        write_long_job(scratch / "long", ranks=2, stall=(50_000, 1, 60, False)),
        *sorted(recorded),
    ):
        yield NEXT_FILE.join(map(unpacked, files_in(folder)))
    yield NEXT_FILE.join(files_in(ROOT / "tests/data/format-1"))


def watch_seeds(scratch):
    """A rank turns slow, and then hangs. The chunks are small, so that the files grow by steps."""
    files = []
    for rank in range(2):
        file = RankFile(rank, 2)
        for step in range(80):
            file.call(step, step / 10 + (0.09 if rank and step > 20 else 0.05), step / 10 + 0.099)
            file.add(STEP, step / 10, SECOND // 10, step)
        if rank == 0:
            file.call(80, 8.05)
        file.stand(8, 20, ("train.py", "main", 7))
        chunks = (chunk(file.records[at : at + 3]) for at in range(0, len(file.records), 3))
        files.append(unpacked(bytes(12) + b"".join(chunks)))
    yield NEXT_FILE.join(files)
    yield from rank_file_seeds(scratch)


def table_seeds(scratch):
    yield TABLE
    yield b"".join(b"Rank %d\n 5%%|# | 1/9 [00:01<00:09, 1it/s]" % n + TABLE for n in (0, 1))
    for prefix in (
        *(b"[rank%d]:", b"[1,%d]<stdout>:", b"%d: ", b"[%d] ", b"%d: [default0]:"),
        *(b"node%d: ", b"(Worker pid=%d) "),
    ):
        yield b"\r\n".join(prefix % rank + line for line in TABLE.splitlines() for rank in (0, 1))


def probe_seeds(scratch):
    hub = {"token": "a" * 32, "hub": 1, "probe_port": 9, "master_port": 9, "boot": "b"}
    answers = [struct.pack("<3q", n * SECOND, n * 10**9 + n, 17 * 10**17) for n in range(1, 9)]
    text = json.dumps(hub | {"network": "n", "addresses": ["127.0.0.1", "::1"]})
    yield NEXT_FILE.join([text.encode(), *answers, b"a" * 32 + bytes(24)])


SEEDS = {
    "trace": trace_seeds,
    "rank_file": rank_file_seeds,
    "watch": watch_seeds,
    "table": table_seeds,
    "probe": probe_seeds,
} | {
    path.stem.removeprefix("seeds_"): importlib.import_module(path.stem).seeds
    for path in sorted(Path(__file__).parent.glob("seeds_*.py"))
}


def fuzz(target, seconds):
    with tempfile.TemporaryDirectory(prefix="ddptrace-fuzz-") as name:
        scratch = Path(name)
        corpus = (BUILD if seconds else scratch) / f"corpus-{target}"
        corpus.mkdir(exist_ok=True)
        choices = range(MISHAPS if target == "watch" else COMMANDS)
        commands = [b""] if target == "probe" else [b"%c" % n for n in choices]
        inputs = [(command, seed) for seed in SEEDS[target](scratch) for command in commands]
        changed = mutations(inputs, 0 if seconds else SHORT_RUNS - len(inputs))
        for number, (command, data) in enumerate(chain(inputs, changed)):
            (corpus / f"seed-{number}").write_bytes(command + data)
        length = f"-max_total_time={seconds}" if seconds else "-runs=0"
        flags = [
            "-close_fd_mask=3",
            "-timeout=60",
            "-len_control=0",
            "-entropic_scale_per_exec_time=1",
            f"-artifact_prefix={BUILD}/{target}-",
        ]
        result = subprocess.run(
            [BUILD / f"fuzz_{target}", corpus, length, *flags],
            cwd=scratch,
            env=os.environ | {"UBSAN_OPTIONS": "print_stacktrace=1"},
            stderr=subprocess.PIPE,
            errors="replace",
        )
    lines = result.stderr.splitlines()
    shown = [line for line in lines if not re.match(r"#\d+\t|\tNEW_FUNC", line)][-60:]
    print(f"{target}:", "\n".join(shown if result.returncode else lines[-1:]), flush=True)
    return result.returncode == 0


if __name__ == "__main__":
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = list(pool.map(lambda target: fuzz(target, int(sys.argv[1])), sys.argv[2:] or SEEDS))
    sys.exit(not all(clean))

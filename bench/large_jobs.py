"""Inputs that take long to make. They are kept if DDPTRACE_BENCH_DATA names a folder."""

import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from gpusim import Fault, Job, simulate
from gpusim.replicas import write_with_replicas
from harness import BUILD, DDPTRACE, MS, TRACES, retime, run
from rank_files import STEP, RankFile

SIMULATED_RANKS = 64
SLOW_RANK = 21
STEPS_WITH_GROUPS = 5


def kept(scratch: Path, name: str, write: Callable[[Path], object]) -> Path:
    """Makes the folder unless it is there. It has its name only once it is whole."""
    path = Path(os.environ.get("DDPTRACE_BENCH_DATA") or scratch) / name
    if not path.exists():
        unfinished = path.with_name(f"{name}.part")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        write(unfinished)
        unfinished.rename(path)
    return path


def benchmark_job(scratch: Path, times: int = 1) -> Path:
    repeat = f"--repeat={25 * times}"
    return kept(
        scratch, f"bench{times}", lambda path: retime(TRACES / "megatron-tp8", path, {}, repeat)
    )


def tensor_parallel_job(scratch: Path, ranks: int, steps: int) -> Path:
    def write(path: Path) -> None:
        faults = [Fault(SLOW_RANK, "input")]
        job = Job(
            "tp",
            SIMULATED_RANKS,
            steps,
            tensor_parallel=8,
            layers=3,
            faults=faults,
            clock_offset_s=0.5,
        )
        write_with_replicas(simulate(job), ranks, path)

    return kept(scratch, f"ranks{ranks}x{steps}", write)


def recorded_allreduces(scratch: Path, millions: int) -> Path:
    def write(path: Path) -> None:
        loop = [BUILD / "tests/jobs/mpi_loop", "allreduce", millions * 10**6, 0, 0]
        run("mpirun", "-n", 2, DDPTRACE, "record", "-o", path, "--", *loop)

    return kept(scratch, f"mpi{millions}m", write)


def calls_in_groups(groups: int, rank: int, step: int) -> list[tuple[int, int, int]]:
    """Each group's call as (group, start, end), in microseconds. Rank 1 comes later to each."""
    starts = (100 * (step * groups + group) for group in range(groups))
    return [
        (i, start + 50 + 30 * rank + i % 7, start + 95 + i % 3) for i, start in enumerate(starts)
    ]


def write_groups_as_rank_files(path: Path, groups: int) -> None:
    for rank in (0, 1):
        file = RankFile(rank, 2)
        for group in range(1, groups):
            file.group(group, "0-1", 2)
        for step in range(STEPS_WITH_GROUPS):
            for group, start, end in calls_in_groups(groups, rank, step):
                file.call(step, start / 1e6, end / 1e6, group)
            file.add(STEP, step * groups / 1e4, groups * MS // 10, step)
        file.end(STEPS_WITH_GROUPS * groups / 1e4, signal=0)
        file.write(path)


def write_groups_as_traces(path: Path, groups: int) -> None:
    def event(category: str, name: str, tid: int, start: int, end: int, args: object) -> object:
        times = {"ts": 10**6 + start, "dur": end - start}
        return {
            "ph": "X",
            "cat": category,
            "name": name,
            "pid": 0,
            "tid": tid,
            **times,
            "args": args,
        }

    configs = [{"pg_name": str(group), "pg_size": 2, "ranks": [0, 1]} for group in range(groups)]
    kernel, length = "ncclDevKernel_AllReduce_Sum_f32_RING_LL", 100 * groups
    for rank in (0, 1):
        events = []
        for step in range(STEPS_WITH_GROUPS):
            span = step * length, (step + 1) * length
            events.append(event("user_annotation", f"ProfilerStep#{step + 5}", 1, *span, {}))
            for group, start, end in calls_in_groups(groups, rank, step):
                args = {"Collective name": "allreduce", "In msg nelems": 1024, "dtype": "Float"}
                args |= {"Process Group Name": str(group), "Group size": 2, "Seq": step + 1}
                events.append(event("kernel", "gemm", 7, start - 45 - 30 * rank, start - 2, {}))
                events.append(event("kernel", kernel, 20 + group, start, end, args))
        info = {"backend": "nccl", "rank": rank, "world_size": 2, "pg_config": configs}
        trace = {"schemaVersion": 1, "distributedInfo": info, "traceEvents": events}
        (path / f"rank{rank}.json").write_text(json.dumps(trace))


def job_with_groups(scratch: Path, groups: int, kind: str) -> Path:
    """Two ranks call each group once a step. `kind` is "traces" or "recorded"."""
    write = write_groups_as_traces if kind == "traces" else write_groups_as_rank_files
    return kept(scratch, f"groups{groups}-{kind}", lambda path: write(path, groups))

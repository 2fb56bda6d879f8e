"""Ranks that start, join, make groups and fail in many ways: torch_life.py SCENARIO [ARGUMENT]"""

import os
import signal
import sys
import time

SCENARIO = sys.argv[1]
if SCENARIO == "never_imports" and os.environ["RANK"] == "1":
    time.sleep(600)

import multiprocessing  # noqa: E402
from datetime import timedelta  # noqa: E402

import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402
from torch.distributed.elastic.multiprocessing.errors import record  # noqa: E402


def join(**options):
    dist.init_process_group("gloo", **options)
    dist.barrier()
    return dist.get_rank()


def bad_batch():
    raise ValueError("bad\nbatch " + "x" * 5000)


def never_imports():
    join()


def skips_a_group():
    rank = join()
    dist.new_group([0, 1])
    if rank != 2:
        dist.new_group([1, 2], timeout=timedelta(seconds=2))
    dist.barrier()


@record
def raises():
    try:
        if join() == 1:
            bad_batch()
        dist.barrier()
    finally:
        dist.destroy_process_group()
        time.sleep(1 if os.environ["RANK"] == "1" else 0)


def dies_of_a_signal():
    if join() == 1:
        os.kill(os.getpid(), signal.SIGSEGV)
    time.sleep(600)


def spawned_rank(rank, store):
    if join(init_method=f"file://{store}", rank=rank, world_size=2) == 1:
        bad_batch()
    time.sleep(600)


def spawns():
    torch.multiprocessing.start_processes(spawned_rank, (sys.argv[2],), 2, start_method="fork")


def forks():
    context = multiprocessing.get_context("fork")
    ranks = [context.Process(target=spawned_rank, args=(rank, sys.argv[2])) for rank in range(2)]
    for process in ranks:
        process.start()
    ranks[1].join()
    ranks[0].terminate()


if __name__ == "__main__":
    globals()[SCENARIO]()

"""Rank 1 raises an exception that something catches: torch_life.py SCENARIO [STORE]"""

import multiprocessing
import os
import sys
import time

import torch
import torch.distributed as dist
from torch.distributed.elastic.multiprocessing.errors import record


def join(**options):
    dist.init_process_group("gloo", **options)
    dist.barrier()
    return dist.get_rank()


def bad_batch():
    raise ValueError("bad\nbatch " + "x" * 5000)


@record
def raises():
    try:
        if join() == 1:
            bad_batch()
        dist.barrier()
    finally:
        dist.destroy_process_group()
        time.sleep(1 if os.environ["RANK"] == "1" else 0)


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


class BadData(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, index):
        return {}["label"]  # text of the source


def loads():
    list(torch.utils.data.DataLoader(BadData(), num_workers=1))


if __name__ == "__main__":
    globals()[sys.argv[1]]()

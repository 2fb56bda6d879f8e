"""DDP on gloo at 50 ms a step, which obeys files as mpi_watched.c does.

torch_watched.py FOLDER DELAY_MS

With "crash" in the folder, rank 1 deletes that and raises an exception.
"""

import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

FOLDER, DELAY = Path(sys.argv[1]), int(sys.argv[2]) / 1000


def slow_read():
    time.sleep(DELAY)


def stuck_read():
    while (FOLDER / "stuck").exists():
        time.sleep(0.2)


def misbehave():
    if (FOLDER / "slow").exists():
        slow_read()
    stuck_read()
    if (FOLDER / "crash").exists():
        (FOLDER / "crash").unlink()
        raise ValueError("told to")


def main():
    # torchrun's own store keeps the addresses from before a restart, which the next may trip over.
    store = f"file://{FOLDER}/store{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}"
    place = {"rank": int(os.environ["RANK"]), "world_size": int(os.environ["WORLD_SIZE"])}
    dist.init_process_group("gloo", store, **place)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    stops = torch.zeros(1)
    while not stops:
        time.sleep(0.047)
        if dist.get_rank() == 1:
            misbehave()
        model(torch.ones(8)).sum().backward()
        stops = torch.tensor([float((FOLDER / "stop").exists())])
        dist.all_reduce(stops)
        optimizer.step()
    dist.destroy_process_group()


main()

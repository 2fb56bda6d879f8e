"""PyTorch DDP on gloo, in which one line of this file, or a busy core, holds up rank 1.

    torch_where.py FAULT [--steps N] [--profile FOLDER]

A comment marks each line that a report should name.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, Dataset

BATCH, WIDTH = 4, 256
DELAY = 0.1


class Samples(Dataset):
    def __init__(self, count, delay):
        self.count, self.delay = count, delay

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        time.sleep(self.delay)  # slow_getitem
        return torch.randn(WIDTH)


def log_metrics():
    threading.Event().wait(DELAY)  # slow_call


def save_checkpoint(state, path):
    torch.save(state, path)  # checkpoint


def count_tokens():
    while True:
        sum(index * index for index in range(1000))  # gil_hog


def share_core_with_busy_processes():
    spin = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: pass"
    # They stand for another user's processes, so they are not recorded.
    return [subprocess.Popen([sys.executable, "-S", "-c", spin], env={}) for _ in range(5)]


def train(options, rank, folder, after_step):
    fault = options.fault if rank == 1 else "none"
    layers = nn.Sequential(*(nn.Linear(WIDTH, WIDTH) for _ in range(4)))
    model = nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    samples = Samples(options.steps * BATCH, DELAY / BATCH if fault == "slow_getitem" else 0)
    workers = int(options.fault == "slow_getitem" and not options.profile)
    state = [torch.zeros(4) for _ in range(8000)] if fault == "checkpoint" else None
    rows = 256 if options.fault == "busy_core" else 1
    if fault == "gil_hog":
        threading.Thread(target=count_tokens, daemon=True).start()
    neighbours = share_core_with_busy_processes() if fault == "busy_core" else []
    for step, batch in enumerate(DataLoader(samples, BATCH, num_workers=workers)):
        if fault == "slow_call" or (options.fault == "by_turns" and rank == hash((step, 1)) % 2):
            log_metrics()
        if fault == "checkpoint" and step % 5 == 4:
            save_checkpoint(state, f"{folder}/state.pt")
        optimizer.zero_grad()
        model(batch.repeat(rows, 1)).sum().backward()
        optimizer.step()
        after_step()
    for neighbour in neighbours:
        neighbour.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fault")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--profile")
    options = parser.parse_args()
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    if options.fault == "busy_core":
        os.sched_setaffinity(0, {rank % os.cpu_count()})
    with tempfile.TemporaryDirectory() as folder:
        if options.profile:
            schedule = torch.profiler.schedule(wait=0, warmup=2, active=options.steps - 2)
            save = torch.profiler.tensorboard_trace_handler(options.profile, f"rank{rank}")
            with torch.profiler.profile(
                schedule=schedule, on_trace_ready=save, with_stack=True
            ) as profiler:
                train(options, rank, folder, profiler.step)
        else:
            train(options, rank, folder, lambda: None)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

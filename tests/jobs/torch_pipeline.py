"""A pipeline on gloo with one rank for each stage: torch_pipeline.py SLOW_RANK [PROFILE_FOLDER]."""

import contextlib
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

STEPS, MICROBATCHES, WIDTH = 12, 3, 256

rank, size = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))
torch.set_num_threads(1)
dist.init_process_group("gloo", rank=rank, world_size=size)
stage = nn.Linear(WIDTH, WIDTH)
optimizer = torch.optim.SGD(stage.parameters(), lr=0.001)
profiler = sys.argv[2:] and torch.profiler.profile(
    schedule=torch.profiler.schedule(wait=0, warmup=1, active=STEPS - 1, repeat=1)
)


def received(source):
    tensor = torch.ones(64, WIDTH)
    if 0 <= source < size:
        dist.recv(tensor, source)
    return tensor


with profiler or contextlib.nullcontext():
    for _ in range(STEPS):
        passes = []
        for _ in range(MICROBATCHES):
            inputs = received(rank - 1).requires_grad_()
            time.sleep(0.1 if rank == int(sys.argv[1]) else 0.02)
            passes.append((inputs, stage(inputs)))
            if rank + 1 < size:
                dist.send(passes[-1][1].detach(), rank + 1)
        for inputs, outputs in passes:
            outputs.backward(received(rank + 1))
            if rank > 0:
                dist.send(inputs.grad, rank - 1)
        dist.all_reduce(stage.weight.grad.norm())
        optimizer.step()
        if profiler:
            profiler.step()

if profiler:
    Path(sys.argv[2]).mkdir(exist_ok=True)
    profiler.export_chrome_trace(f"{sys.argv[2]}/rank{rank}.json")
dist.barrier()
time.sleep(0.1)  # PyTorch can deadlock if a gloo thread is still tidying up.
dist.destroy_process_group()

"""DDP on NCCL: torch_job.py STEPS [profile]. Prints the step time in the form that job.c does."""

import os
import sys
import time

import torch
import torch.distributed as dist
from torch import nn

rank, steps = int(os.environ["RANK"]), int(sys.argv[1])
on_gpu = torch.cuda.is_available()
device = torch.device("cuda", rank % torch.cuda.device_count()) if on_gpu else "cpu"
if on_gpu:
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if on_gpu else "gloo")
width = 2048 if on_gpu else 64
layers = [nn.Sequential(nn.Linear(width, width), nn.GELU()) for _ in range(8)]
model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers).to(device))
optimizer = torch.optim.AdamW(model.parameters())
batch = torch.randn(width, width, device=device)


def train():
    begin = time.perf_counter_ns()
    optimizer.zero_grad()
    loss = model(batch).square().mean()
    loss.backward()
    optimizer.step()
    loss.item()
    return time.perf_counter_ns() - begin


lengths = [train() for _ in range(steps)][steps // 2 :]
print(f"rank {rank}: {sum(lengths) // len(lengths)} ns a step")
if "profile" in sys.argv:
    with torch.profiler.profile() as profiler:
        train()
    kernels = sum(event.device_type.name == "CUDA" for event in profiler.events())
    print(f"the profiler saw {kernels} kernels")
dist.barrier()
dist.destroy_process_group()

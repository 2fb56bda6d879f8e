"""DDP on NCCL: torch_job.py train|time|profile FILE [quick]."""

import os
import sys
import time

import torch
import torch.distributed as dist
from torch import nn

mode, quick = sys.argv[1], "quick" in sys.argv
rank = int(os.environ["RANK"])
device = torch.device("cuda", rank % torch.cuda.device_count())
torch.cuda.set_device(device)
dist.init_process_group("nccl", device_id=device)


def trainer(width, depth):
    layers = [nn.Sequential(nn.Linear(width, width), nn.GELU()) for _ in range(depth)]
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers).to(device))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    batch = torch.randn(width, width).to(device)

    def train(steps):
        """Returns the mean length of a step."""
        begin = time.perf_counter_ns()
        for _ in range(steps):
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()
        torch.cuda.synchronize()
        return (time.perf_counter_ns() - begin) // steps

    return train


large = trainer(256 if quick else 3072, 4)
large(12)
if mode == "profile":
    with torch.profiler.profile() as profiler:
        large(3)
    profiler.export_chrome_trace(sys.argv[2])
elif mode == "time":
    # Past the window preset's steps, and over whole periods of the light preset's sampling.
    for name, train in (("GPU-bound", large), ("launch-bound", trainer(32, 8 if quick else 64))):
        train(10)
        print(f"{name}: {train(10 if quick else 400)} ns a step")
dist.destroy_process_group()

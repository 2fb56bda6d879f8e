"""PyTorch DDP on gloo, with a fault on rank 1."""

import argparse
import contextlib
import gc
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader

BATCH, WIDTH = 256, 512

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("fault")
parser.add_argument("--steps", type=int, default=40)
parser.add_argument("--times", type=int, default=1, help="makes the fault so many times worse")
parser.add_argument("--profile", type=Path, help="a folder for torch.profiler's traces")
args = parser.parse_args()

rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
fault = args.fault if rank == 1 else "none"
delay = 0.025 * args.times
torch.set_num_threads(1)
dist.init_process_group("gloo", rank=rank, world_size=int(os.environ["OMPI_COMM_WORLD_SIZE"]))


class Pause(nn.Module):
    def forward(self, inputs):
        if fault == "pause_in_forward":
            time.sleep(delay)
        return inputs


def load(_):
    time.sleep(0.02 + delay * (fault == "slow_loader"))
    return inputs


inputs = torch.randn(BATCH * (4 * args.times if fault == "larger_batch" else 1), WIDTH)
layers = [module for _ in range(4) for module in (nn.Linear(WIDTH, WIDTH), nn.ReLU())]
model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers, Pause()), bucket_cap_mb=1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
SEEING_GC = {"with_stack": True}
with contextlib.suppress(AttributeError, TypeError):  # an older PyTorch
    SEEING_GC["experimental_config"] = torch.profiler._ExperimentalConfig(
        record_python_gc_info=True
    )
profiler = args.profile and torch.profiler.profile(
    schedule=torch.profiler.schedule(wait=0, warmup=2, active=args.steps - 2, repeat=1),
    record_shapes=True,
    **(SEEING_GC if args.fault == "collection" else {}),
)

with profiler or contextlib.nullcontext():
    for batch in DataLoader(range(args.steps), collate_fn=load):
        if fault == "pause":
            time.sleep(delay)
        for _ in range(args.times * (fault == "collection")):
            gc.collect()
        optimizer.zero_grad()
        model(batch).mean().backward()
        optimizer.step()
        if profiler:
            profiler.step()

if profiler:
    args.profile.mkdir(exist_ok=True)
    profiler.export_chrome_trace(str(args.profile / f"rank{rank}.json"))
dist.barrier()
time.sleep(0.1)  # PyTorch can deadlock if a gloo thread is still tidying up.
dist.destroy_process_group()

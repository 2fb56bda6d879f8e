"""torch_nccl.py [WORD...]: DDP on the nccl backend. The words choose what else it does."""

import os
import sys
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader

words, rank = sys.argv[1:], int(os.environ["RANK"])
device = torch.device("cuda", rank)
torch.cuda.set_device(device)
if "early" in words:
    torch.ones(4).to(device).cos()
    torch.cuda.synchronize()
    time.sleep(1)  # so that the kernel is seen before the rank is known
dist.init_process_group("nccl", device_id=None if "lazy" in words else device)
group = dist.new_group() if "group" in words else None
model = nn.Sequential(*(nn.Linear(512, 512) for _ in range(6)))
if "buffer" in words:  # as BatchNorm has; DDP broadcasts it in each forward pass
    model.register_buffer("statistics", torch.zeros(512))
model = nn.parallel.DistributedDataParallel(model.to(device))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
batch = torch.zeros(512, 512).to(device)


def collate(samples):
    time.sleep(0.1 if "loader" in words and rank == 1 else 0)
    return samples[0]


for step in DataLoader(range(24), collate_fn=collate):
    if "stall" in words and (rank, step) == (1, 12):
        time.sleep(7)
    loss = model(batch).sum()
    if "alltoall" in words:
        dist.all_to_all_single(torch.empty_like(batch), batch, group=group)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if "ahead" not in words:
        torch.cuda.synchronize()
torch.cuda.synchronize()
dist.destroy_process_group()

"""What the jobs share: a tiny model, a plain loop, and a line that makes the last rank slow.

With FAIL=1 that rank raises an exception in its sixth step.
"""

import os
import time

import torch
from torch import nn

STEPS, BATCH, WIDTH = 16, 4, 32


def make_model():
    return nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))


def make_loader(shards=1):
    return torch.utils.data.DataLoader(torch.randn(STEPS * BATCH * shards, WIDTH), BATCH)


def log_metrics(step):
    if torch.distributed.get_rank() == torch.distributed.get_world_size() - 1:
        if step == 5 and os.environ.get("FAIL"):
            raise ValueError("a bad batch")
        time.sleep(0.25)  # the slow line


def run_loop(model):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step, batch in enumerate(make_loader()):
        log_metrics(step)
        model(batch).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

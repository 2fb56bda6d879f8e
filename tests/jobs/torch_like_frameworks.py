"""Trains as Ray Train and DeepSpeed do, with neither: on a second thread, with an optimizer that is
stepped once for each part of the model, in a process that then exits with status 1.

test_frameworks.py provides the stand-in for Ray's ThreadRunner.
"""

import os
import time

import torch
from ray.train.v2._internal.execution.worker_group.thread_runner import ThreadRunner


def step_by_parts(optimizer, parts):
    for group, parameter in parts:
        optimizer.param_groups[group]["params"] = [parameter]
        optimizer.step()
        optimizer.param_groups[group]["params"] = []


def log_metrics():
    time.sleep(0.2)


def train():
    layers = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 4))
    model = torch.nn.parallel.DistributedDataParallel(layers)
    parts = list(zip((0, 1, 1, 1), model.parameters()))
    optimizer = torch.optim.SGD([{"params": []}, {"params": []}], lr=0.01)
    for _ in range(14):
        if torch.distributed.get_rank() == 1:
            log_metrics()
        model(torch.ones(4)).sum().backward()
        step_by_parts(optimizer, parts)


torch.distributed.init_process_group("gloo")
ThreadRunner().run(train)
torch.distributed.barrier()
os._exit(1)

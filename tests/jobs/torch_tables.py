"""Profiles a model, alone or under DDP, and leaves the trace beside what PyTorch makes of it."""

import json
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.profiler import ProfilerActivity, profile, record_function, schedule

FIELDS = {
    "calls": "count",
    "self_cpu_ns": "self_cpu_time_total",
    "cpu_total_ns": "cpu_time_total",
    "cpu_mem_bytes": "cpu_memory_usage",
    "self_cpu_mem_bytes": "self_cpu_memory_usage",
}

folder, rank = Path(sys.argv[1]), int(os.environ.get("RANK", 0))
layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(288, 10)]
model = nn.Sequential(*layers)
if "RANK" in os.environ:
    dist.init_process_group("gloo")
    model = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.Adam(model.parameters(), foreach=True)
settings = {"record_shapes": True, "profile_memory": True, "with_stack": "stacks" in sys.argv}
with profile(
    activities=[ProfilerActivity.CPU],
    schedule=schedule(wait=0, warmup=2, active=3, repeat=1),
    with_flops=True,
    **settings,
) as profiler:
    for step in range(5):
        with record_function("my forward"):
            loss = model(torch.randn(4 + step % 2, 3, 8, 8)).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step == 4:
            time.sleep(1)  # gloo's thread ends its span later, and an open span has no true length
        profiler.step()

profiler.export_chrome_trace(str(folder / f"rank{rank}.json"))
for by_shape in (False, True):
    averages = profiler.key_averages(group_by_input_shape=by_shape)
    rows = [
        {"name": row.key, "shapes": str(row.input_shapes) if by_shape else None}
        | {
            ours: getattr(row, theirs) * (1000 if ours.endswith("_ns") else 1)
            for ours, theirs in FIELDS.items()
        }
        for row in averages
    ]
    (folder / f"rank{rank}-{by_shape}.rows").write_text(json.dumps(rows))
    (folder / f"rank{rank}-{by_shape}.table").write_text(averages.table(row_limit=-1))
if "RANK" in os.environ:
    dist.destroy_process_group()

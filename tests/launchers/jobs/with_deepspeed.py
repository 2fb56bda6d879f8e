"""STAGE is ZeRO's. A step has two microbatches."""

import os

import deepspeed
import torch
from common import BATCH, log_metrics, make_loader, make_model

model = make_model()
# ZeRO steps the optimizer once for each group, and in stage 3 for each part of a group.
groups = [{"params": [p for p in model.parameters() if p.dim() == dim]} for dim in (1, 2)]
engine, *_ = deepspeed.initialize(
    model=model,
    optimizer=torch.optim.AdamW(groups),
    config={
        "train_micro_batch_size_per_gpu": BATCH,
        "gradient_accumulation_steps": 2,
        "zero_optimization": {
            "stage": int(os.environ.get("STAGE", 2)),
            "sub_group_size": 100,
            "reduce_bucket_size": 10_000,
            "allgather_bucket_size": 10_000,
        },
    },
)
for index, batch in enumerate(make_loader(2)):
    if index % 2:
        log_metrics(index // 2)
    engine.backward(engine(batch).sum())
    engine.step()
torch.distributed.barrier()
torch.distributed.destroy_process_group()

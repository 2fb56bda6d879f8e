"""Uses the cluster at RAY_ADDRESS, or else starts one. Tests may set run_config."""

import os

import ray
import torch
from common import log_metrics, make_loader, make_model
from ray.train import RunConfig, ScalingConfig
from ray.train.torch import TorchTrainer, prepare_model


def train():
    model = prepare_model(make_model())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step, batch in enumerate(make_loader()):
        log_metrics(step)
        model(batch).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    ray.train.report({"steps": step + 1})


if "RAY_ADDRESS" not in os.environ:
    ray.init(num_cpus=3, include_dashboard=False, object_store_memory=100 << 20)
run_config = RunConfig()
TorchTrainer(train, scaling_config=ScalingConfig(num_workers=2), run_config=run_config).fit()

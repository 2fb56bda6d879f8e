"""Uses the cluster at RAY_ADDRESS, or else starts one. Tests may set run_config."""

import os

import ray
from common import STEPS, make_model, run_loop
from ray.train import RunConfig, ScalingConfig
from ray.train.torch import TorchTrainer, prepare_model


def train():
    run_loop(prepare_model(make_model()))
    ray.train.report({"steps": STEPS})


if "RAY_ADDRESS" not in os.environ:
    ray.init(num_cpus=3, include_dashboard=False, object_store_memory=100 << 20)
run_config = RunConfig()
TorchTrainer(train, scaling_config=ScalingConfig(num_workers=2), run_config=run_config).fit()

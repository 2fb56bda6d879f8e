"""Runs real PyTorch jobs without ddptrace, for their Flight Recorder dumps and their logs."""

import subprocess
from pathlib import Path
from typing import NamedTuple

from gpu_rig import on_rig
from harness import JOBS, TORCH_PYTHON, run

CULPRIT = 2  # of 4 ranks, wherever there is a fault
HEALTHY = ("healthy", "sends", "slow")
FAULTY = ("absent", "wrapped", "subgroups", "wrong_op", "wrong_size", "exception")


class Output(NamedTuple):
    pickle: Path  # a folder of dumps, with stacks
    json: Path  # a folder of dumps, without
    log: Path  # what all ranks printed


def run_job(backend: str, scenario: str, folder: Path, env=None) -> Output:
    """`backend` is gloo, or nccl on the rig. tests/jobs/torch_dumps.py has the scenarios."""
    folder.mkdir(parents=True)
    output = Output(folder / "pickle", folder / "json", folder / "job.log")
    ring = 16 if scenario == "wrapped" else 2000
    settings = {
        "TORCH_FR_BUFFER_SIZE": ring,
        "TORCH_FR_DUMP_TEMP_FILE": output.pickle / "trace_",
        "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": 2000,
        "TORCH_NCCL_ENABLE_TIMING": int(scenario == "slow"),
        "PYTHONWARNINGS": "ignore",
    }
    rig = on_rig("torch") if backend == "nccl" else []
    command = [*rig, TORCH_PYTHON, JOBS / "torch_dumps.py", backend, scenario, folder]
    with output.log.open("a") as log:
        run(*command, env=settings | (env or {}), stdout=log, stderr=subprocess.STDOUT)
    return output

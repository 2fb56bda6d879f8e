"""Starts the kit's jobs, and reads what was recorded of them."""

import importlib.util
import json
import os
import re
import sys
import time
from pathlib import Path

from harness import (
    BUILD,
    DDPTRACE,
    ddptrace,
    events_by_rank,
    free_port,
    kill_group,
    load_trace,
    report,
    run,
    start,
)

JOB = BUILD / "bin/job"
TORCH_JOB = (sys.executable, Path(__file__).with_name("torch_job.py"))
RUNS = Path(os.environ.get("DDPTRACE_GPU_RUNS", BUILD)) / "gpu-runs"


def library_path():
    """After the user's own: NCCL and CUPTI from PyTorch's wheels, then from a toolkit."""
    wheels = importlib.util.find_spec("nvidia")
    roots = wheels.submodule_search_locations if wheels else []
    folders = [path for root in roots for path in sorted(Path(root).glob("*/lib"))]
    folders += [Path(sys.prefix) / "lib"] if "CONDA_PREFIX" in os.environ else []
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    folders += [toolkit / "lib64", toolkit / "extras/CUPTI/lib64"]
    return ":".join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *map(str, folders)]))


class Host:
    def __init__(self, quick, seconds):
        self.quick, self.deadline = quick, time.monotonic() + seconds
        found = run(DDPTRACE, "doctor", "--python", sys.executable, "-o", RUNS).stdout
        self.findings = {
            m[1]: m.group(2, 3) for m in re.finditer(r"^(\w+) +(\w+) +(.*)", found, re.M)
        }
        gpus, abi = re.search(r"with (\d+) GPU", found), re.search(r"profiler ABI v(\d)", found)
        self.gpus, self.abi = int(gpus[1]) if gpus else 0, int(abi[1]) if abi else 0

    def patience(self, most=90):
        return max(0, min(most, self.deadline - time.monotonic()))

    def start(self, name, command, config=None, ranks=2, recorded=True):
        """`config` is a preset's name, or settings."""
        if not isinstance(config, str):
            (RUNS / f"{name}.config").write_text(json.dumps(config or {}))
            config = RUNS / f"{name}.config"
        record = [DDPTRACE, "record", "-o", RUNS / name, "--config", config, "--"] * recorded
        shared = {"WORLD_SIZE": ranks, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
        shared |= {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": 1, "NCCL_DEBUG": "WARN"}
        if command[0] == JOB:
            shared["LD_LIBRARY_PATH"] = library_path()
            command = [*command, f"id={RUNS / name}.id"]
        processes = []
        for rank in range(ranks):
            # NCCL refuses two ranks on one GPU, unless it takes them for two hosts.
            env = shared | {"RANK": rank} | ({"NCCL_HOSTID": rank} if self.gpus < ranks else {})
            with (RUNS / f"{name}-{rank}.log").open("w") as log:
                processes.append(start(*record, *command, env=env, stdout=log, stderr=log))
        return processes

    def run(self, name, *command, most=90, **options):
        """Returns what rank 0 printed."""
        processes = self.start(name, command, **options)
        give_up = time.monotonic() + self.patience(most)
        while time.monotonic() < give_up:
            statuses = [process.poll() for process in processes]
            if any(statuses) or None not in statuses:
                break
            time.sleep(0.05)
        statuses = [process.poll() for process in processes]
        for process in processes:
            kill_group(process)
        logs = [(RUNS / f"{name}-{rank}.log").read_text() for rank in range(len(processes))]
        last = logs[max(range(len(logs)), key=lambda rank: bool(statuses[rank]))].strip()[-200:]
        assert set(statuses) == {0}, f"ended with {statuses}, None being a timeout: {last}"
        return logs[0]


def read_run(name):
    """The merged events by rank, and the report."""
    ddptrace("merge", "-o", RUNS / f"{name}.json.gz", RUNS / name)
    return events_by_rank(load_trace(RUNS / f"{name}.json.gz")), report(RUNS / name)

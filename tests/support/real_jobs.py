"""Runs the real PyTorch jobs of tests/jobs/torch_faults.py and torch_findings.py."""

from gpu_rig import NVIDIA, cuda_of_torch, on_rig
from harness import DDPTRACE, JOBS, TORCH_PYTHON, free_port, run
from hosts import host_with_a_slow_interface

WAYS = ("recorded", "profiled")
FAULTS = {"none": None, "slow_loader": "input", "larger_batch": "workload", "pause": "host"}
# Each kind of finding, and the ranks that it should name in its job.
RANKS_BY_KIND = {
    "slow_rank": [1],
    "stall": [0],
    "imbalance": [],
    "gc": [],
    "pipeline_stage": [1],
    "pipeline_bubble": [],
    "input": [],
    "launch": [],
    "exposed_transfer": [],
    "slow_link": [2, 3],
    "slowdown": [],
    "jitter": [],
}


def run_job(folder, way, fault, *options):
    script = [TORCH_PYTHON, JOBS / "torch_faults.py", fault, *options]
    if way == "recorded":
        run("mpirun", "-n", 2, DDPTRACE, "record", "-o", folder, "--", *script)
    else:
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
        run("mpirun", "-n", 2, *script, "--profile", folder, env=meeting)
    return folder


def obstacle(way, kind):
    """Why that kind cannot be played in that way here, or None."""
    if way == "rig":
        has_rig = NVIDIA and cuda_of_torch().startswith("13")
        return None if has_rig else "needs the rig, and a PyTorch for CUDA 13"
    if (way, kind) == ("profiled", "slow_link"):
        return "torch.profiler does not say in which group a gloo call ran"
    if kind == "slow_link" and not host_with_a_slow_interface():
        return "needs root, and tc"
    return "needs a GPU timeline" if kind == "launch" else None


def play(folder, way, jobs, *options, preset="full"):
    """Runs each job, KIND or KIND-fixed, into folder/JOB. `way` is one of WAYS, or "rig"."""
    command = [TORCH_PYTHON, JOBS / "torch_findings.py", way, folder, *jobs, *options]
    if way != "profiled":
        command = [DDPTRACE, "record", "-o", folder, "--config", preset, "--", *command]
    if way == "rig":
        command = [*on_rig("torch"), *command]
    elif "slow_link" in jobs:
        command = [*host_with_a_slow_interface(), *command]
    run(*command)


def measured_step(folder):
    """The mean of the judged steps, by the job's own clock."""
    return int((folder / "step_ns.txt").read_text())

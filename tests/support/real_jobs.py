"""Runs tests/jobs/torch_faults.py on two ranks, recorded or under torch.profiler."""

from harness import DDPTRACE, JOBS, TORCH_PYTHON, free_port, run

WAYS = ("recorded", "profiled")
FAULTS = {"none": None, "slow_loader": "input", "larger_batch": "workload", "pause": "host"}


def run_job(folder, way, fault, *options):
    script = [TORCH_PYTHON, JOBS / "torch_faults.py", fault, *options]
    if way == "recorded":
        run("mpirun", "-n", 2, DDPTRACE, "record", "-o", folder, "--", *script)
    else:
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
        run("mpirun", "-n", 2, *script, "--profile", folder, env=meeting)
    return folder

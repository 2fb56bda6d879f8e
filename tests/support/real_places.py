"""Runs tests/jobs/torch_where.py, and knows what a report of each fault should say."""

from harness import DDPTRACE, JOBS, TORCH_PYTHON, free_port, run

SCRIPT = JOBS / "torch_where.py"
# The finding's kind, and its cause, function, and thread.
EXPECTED = {
    "slow_call": ("slow_rank", "host", "log_metrics", "main"),
    "checkpoint": ("stall", "checkpoint", "save_checkpoint", "main"),
    "slow_getitem": ("slow_rank", "input", "__getitem__", "worker"),
    "gil_hog": ("slow_rank", "host", "count_tokens", "gil_holder"),
    # Whether it is late in every step, or now and then, is up to the kernel's scheduler.
    "busy_core": (None, "cpu_contention", None, None),
}


def play(folder, fault, launcher, preset):
    record = [DDPTRACE, "record", "-o", folder, "--config", preset, "--"]
    if launcher == "mpirun":
        run("mpirun", "-n", 2, *record, TORCH_PYTHON, SCRIPT, fault)
    else:
        meeting = ["--master-addr", "127.0.0.1", "--master-port", free_port()]
        torchrun = [TORCH_PYTHON, "-m", "torch.distributed.run", "--nproc-per-node", 2, *meeting]
        run(*record, *torchrun, SCRIPT, fault)
    return folder


def expected(fault):
    lines = SCRIPT.read_text().splitlines()
    marked = [number for number, line in enumerate(lines, 1) if line.endswith(f"# {fault}")]
    return (*EXPECTED[fault], *(marked or [None]))


def found(result):
    """In the form of `expected`, for the first finding about rank 1."""
    for finding in result["findings"]:
        if finding["ranks"] == [1]:
            where = finding["where"] or {}
            kind = None if finding["cause"] == "cpu_contention" else finding["kind"]
            return (
                kind,
                finding["cause"],
                *map(where.get, ("function", "thread", "line")),
            )
    return None

"""With no launcher, `record` tells the command that it is rank 0 of 1. This takes that back where
it proves wrong, and leaves alone the ranks that a launcher has set since.
"""

from __future__ import annotations

import os
import sys

MARK = "DDPTRACE_ALONE"  # the names of the variables that were made up
MADE_UP = {"RANK": "0", "WORLD_SIZE": "1", "LOCAL_RANK": "0"}
# torchrun and DeepSpeed's launcher set all three, perhaps to the same values.
SIGNS_OF_REAL_RANKS = ("TORCHELASTIC_RUN_ID", "CROSS_SIZE")
# These launchers hand ours to every rank. Their own are in the order of MADE_UP.
LAUNCHERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"),
)
RENDEZVOUS = (*MADE_UP, "MASTER_ADDR", "MASTER_PORT")

at_start = [os.environ.get(name) for name in RENDEZVOUS]


def spans_hosts() -> bool:
    get = os.environ.get
    on_host = get("OMPI_COMM_WORLD_LOCAL_SIZE") or get("MPI_LOCALNRANKS")
    if on_host:
        return on_host != (get("OMPI_COMM_WORLD_SIZE") or get("PMI_SIZE"))
    return get("SLURM_STEP_NUM_NODES", "1") != "1"


def has_one_gpu() -> bool:
    """Then a wrapper has given each rank its own, and LOCAL_RANK 0 is right."""
    devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    return bool(devices) and "," not in str(devices)


def take_unchanged() -> list[str]:
    names = os.environ.pop(MARK, "").split()
    return [name for name in MADE_UP if name in names and os.environ.get(name) == MADE_UP[name]]


def review() -> None:
    """At the interpreter's start, for what has happened between `record` and here."""
    get, names = os.environ.get, os.environ[MARK].split()
    changed = {name for name in MADE_UP if name in names and get(name) != MADE_UP[name]}
    launcher = next((own for own in LAUNCHERS if get(own[0]) and get(own[1], "1") != "1"), None)
    if any(map(get, SIGNS_OF_REAL_RANKS)):
        del os.environ[MARK]
    elif launcher and "WORLD_SIZE" not in changed:
        true = dict(zip(MADE_UP, launcher))
        for name in take_unchanged():
            if name == "LOCAL_RANK" and has_one_gpu():
                continue
            del os.environ[name]
            if get(true[name]):
                os.environ[name] = os.environ[true[name]]
        if "MASTER_ADDR" in names and get("MASTER_ADDR") == "127.0.0.1" and spans_hosts():
            del os.environ["MASTER_ADDR"]
    # Lightning on several nodes is given WORLD_SIZE and NODE_RANK, and makes the ranks itself.
    elif changed and not (changed == {"WORLD_SIZE"} and get("NODE_RANK")):
        del os.environ[MARK]


def withdraw(_: object = None) -> None:
    """For a process that starts ranks, or that would take ours for a sign of a launcher."""
    distributed = sys.modules.get("torch.distributed")
    if not getattr(distributed, "is_initialized", bool)():
        for name in take_unchanged():
            del os.environ[name]


def withdraw_unless_set_up() -> None:
    """A script that has set any of these joins by itself, and may have set ours again."""
    if at_start == [os.environ.get(name) for name in RENDEZVOUS]:
        withdraw()

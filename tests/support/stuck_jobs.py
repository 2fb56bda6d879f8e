"""Runs real jobs that hang or crash, and says where a report on them is wrong."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Optional, Union

from harness import (
    BUILD,
    DDPTRACE,
    JOBS,
    TORCH_PYTHON,
    ddptrace,
    free_port,
    kill_group,
    report,
    start,
    wait_until,
)

HANG_AFTER = "--hang-after=4"
Report = dict[str, Any]


class Truth(NamedTuple):
    outcome: str  # "hang", "crash", "mismatch", or "working" for a wait that is no hang
    ranks: list[int]  # the culprits, or the rank that fails
    function: Optional[str] = None  # in which one of them stands; with none, in which all do
    detail: Union[str, int, None] = None  # the hang's kind, or the exception or signal
    ends_by_itself: bool = False


TORCH = {
    "lock": Truth("hang", [1], "lock", "collective"),
    "lock_before_send": Truth("hang", [1], "lock_before_send", "send_recv"),
    "skipped_send": Truth("hang", [1, 2], "skipped_send"),
    "crossed_receives": Truth("hang", [1, 2], "crossed_receives", "send_recv"),
    "mismatch": Truth("hang", [1], "mismatch", "collective"),
    "never_initialises": Truth("hang", [1], "never_initialises", "start_up"),
    "skipped_group": Truth("hang", [1], "skipped_group", "making_group"),
    "polls": Truth("hang", [1], "polls", "collective"),
    "stopped": Truth("hang", [1], "stopped", "collective"),
    "all_asleep": Truth("hang", [], "all_asleep", "outside_calls"),
    "stuck_checkpoint": Truth("hang", [1], "write", "collective"),
    "timeout": Truth("hang", [1], "timeout", "collective", True),
    "long_checkpoint": Truth("working", [1], "write", "collective", True),
    "long_evaluation": Truth("working", [1], "long_evaluation", "collective", True),
    "exit_status": Truth("crash", [1], None, None, True),
    "leaves_early": Truth("crash", [1], None, None, True),
    "other_size": Truth("mismatch", [1], None, None, True),
    "exception": Truth("crash", [1], "exception", "ValueError", True),
    "segfault": Truth("crash", [1], None, 11, True),
    "killed": Truth("crash", [1], None, 9, True),
}
C = {
    "lock": Truth("hang", [1], "lock", "collective"),
    "crossed_receives": Truth("hang", [1, 2], "crossed_receives", "send_recv"),
    "segfault": Truth("crash", [1], None, 11, True),
}
WAYS = {"mpirun": TORCH, "torchrun": TORCH, "c": C}


def command(way: str, fault: str, folder: Path) -> list[object]:
    record = [DDPTRACE, "record", "-o", folder, "--"]
    if way == "c":
        return ["mpirun", "-n", 3, *record, BUILD / "tests/jobs/mpi_deadlock", fault]
    if way == "mpirun":
        return ["mpirun", "-n", 3, *record, TORCH_PYTHON, JOBS / "torch_stuck.py", fault]
    meeting = ["--nproc_per_node=3", "--master_addr=127.0.0.1", f"--master_port={free_port()}"]
    torchrun = [TORCH_PYTHON, "-m", "torch.distributed.run", *meeting]
    return [*record, *torchrun, JOBS / "torch_stuck.py", fault]


def errors(truth: Truth, result: Report) -> list[str]:
    """What the report gets wrong, in words."""
    if truth.outcome == "mismatch":  # which gloo notices on some rank or other, or not at all
        culprits = (result["hang"] or result["waiting"] or {}).get("culprit_ranks")
        return [] if culprits == truth.ranks else [f"ranks {culprits}"]
    key = {"working": "waiting"}.get(truth.outcome, truth.outcome)
    found = result.get(key)
    if not found:
        return [f"no {key}"]
    if key == "crash":
        ranks, places = [found["rank"]], [found]
        detail = found["exception"] or found["signal"]
    else:
        ranks, detail = found["culprit_ranks"], found["kind"]
        places = [group for group in found["stacks"] if not ranks or group["ranks"][0] in ranks]
    functions = [(place["where"] or {}).get("function") for place in places]
    checks = {
        f"ranks {ranks}": ranks == truth.ranks,
        f"in {functions}": truth.function in (None, *functions),
        f"{detail}": truth.detail in (None, detail),
        "also a hang or crash": all(not result[other] for other in {"hang", "crash"} - {key}),
        "not working": key != "waiting" or found["status"] == "working",
    }
    return [wrong for wrong, holds in checks.items() if not holds]


@contextmanager
def launched(way: str, fault: str, folder: Path) -> Iterator[Any]:
    launcher = start(*command(way, fault, folder))
    try:
        yield launcher
    finally:
        if launcher.poll() is None:
            launcher.terminate()
            launcher.communicate()
        kill_group(launcher)


def play(way: str, fault: str, folder: Path) -> tuple[Optional[Report], Report]:
    """Returns the report on the live job, if it is to be looked at, and that on the ended one."""
    truth = WAYS[way][fault]
    live: Report = {}

    def is_settled() -> bool:
        done = ddptrace("report", "--format=json", HANG_AFTER, folder, status=None)
        live.update(json.loads(done.stdout or "{}"))
        wait = live.get("hang") or live.get("waiting")
        if launcher.poll() is not None or not wait:
            return launcher.poll() is not None
        # On a crowded machine, start-up itself can stall for longer than HANG_AFTER.
        has_begun = fault == "never_initialises" or live["collectives"]["matched"] >= 5
        longest = 8 if truth.outcome == "working" else 30
        return has_begun and (
            wait["waited_ns"] > longest * 10**9
            or (not errors(truth, live) and wait["waited_ns"] > 6 * 10**9)
        )

    with launched(way, fault, folder) as launcher:
        if truth.outcome == "working" or not truth.ends_by_itself:
            wait_until(is_settled)
        if truth.ends_by_itself:
            launcher.communicate()
    wait_until(lambda: not (report(folder)["hang"] or {}).get("still_running"))
    return live or None, report(folder, HANG_AFTER)

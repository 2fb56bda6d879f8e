"""Runs `ddptrace watch` beside a job, and its code on a simulated one."""

import json
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from harness import BUILD, DDPTRACE, JOBS, TORCH_PYTHON, run, start, wait_until

Line = dict[str, Any]
SIMULATION = BUILD / "tests/jobs/watch_simulation"
JOB_COMMANDS: dict[str, list[object]] = {
    "mpi": [BUILD / "tests/jobs/mpi_watched"],
    "gloo": [TORCH_PYTHON, JOBS / "torch_watched.py"],
}


class Watcher:
    """Collects the JSON lines, each with the time at which it came as `seen`."""

    def __init__(self, *arguments: object, begin: Callable[..., Any] = start) -> None:
        self.process = begin(DDPTRACE, "watch", "--format=json", *arguments)
        self.lines: list[Line] = []
        self.passed = 0
        self.reader = threading.Thread(target=self.read, daemon=True)
        self.reader.start()

    def read(self) -> None:
        for line in self.process.stdout:
            self.lines.append(json.loads(line) | {"seen": time.monotonic()})

    def next(self, condition: Callable[[Line], object]) -> Line:
        """The first line that meets it, after the last that was returned."""

        def has_come() -> bool:
            is_alive = self.reader.is_alive()
            while self.passed < len(self.lines):
                self.passed += 1
                if condition(self.lines[self.passed - 1]):
                    return True
            assert is_alive, f"watch has ended: {self.events()} {self.process.stderr.read()}"
            return False

        wait_until(has_come, lambda: str(self.events()))
        return self.lines[self.passed - 1]

    def events(self, kind: str = "") -> list[str]:
        events = [event for line in self.lines for event in line["watch"]["events"]]
        return [event["text"] for event in events if kind in ("", event["kind"])]

    def exit_status(self) -> int:
        wait_until(lambda: self.process.poll() is not None)
        self.reader.join()
        return int(self.process.returncode)


def status_is(status: str) -> Callable[[Line], bool]:
    return lambda line: bool(line["watch"]["status"] == status)


class Simulated(NamedTuple):
    events: list[tuple[int, str, str]]  # the second, the kind and the text
    lines: list[Line]  # with json=1
    screen: str  # with columns
    totals: dict[str, int]

    def of(self, *kinds: str) -> list[tuple[int, str]]:
        return [(second, text) for second, kind, text in self.events if kind in kinds]


def simulate_into(folder: Path, **settings: float) -> Simulated:
    """tests/jobs/watch_simulation.c lists the settings."""
    words = [f"{name}={value}" for name, value in settings.items()]
    text = run(SIMULATION, folder, *words).stdout
    before, _, rest = text.partition("\033[H")
    screen, _, after = rest.partition("\f\n")
    *rows, totals = (before + after).splitlines()
    events = [row.split(" ", 2) for row in rows if row[0] != "{"]
    return Simulated(
        [(int(second), kind, text) for second, kind, text in events],
        [json.loads(row) for row in rows if row[0] == "{"],
        screen,
        json.loads(totals),
    )


def simulated(**settings: float) -> Simulated:
    with tempfile.TemporaryDirectory(prefix="ddptrace-watch-") as folder:
        return simulate_into(Path(folder), **settings)

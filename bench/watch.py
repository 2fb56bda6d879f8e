"""How soon watch tells, how often it is wrong, and what it costs."""

import os
import random
import statistics
import time
from pathlib import Path

from harness import DDPTRACE, SECOND, finish, kill_group, named, run, start, wait_until
from watching import JOB_COMMANDS, SIMULATION, Watcher, simulated, status_is

HANG_AFTER = 3
REPEATS = 3  # a finding that keeps coming back takes twice as long to clear each time


def latencies(folder: Path, way: str, delay: int) -> tuple[list[float], list[float]]:
    """Seconds until a slow rank is named, and beyond --hang-after until a hang is."""
    folder.mkdir()
    watcher = Watcher(f"--hang-after={HANG_AFTER}", folder / "run")
    record = [DDPTRACE, "record", "-o", folder / "run", "--"]
    job = start("mpirun", "-n", 2, *record, *JOB_COMMANDS[way], folder, delay)
    slow, hung = [], []
    try:
        for _ in range(REPEATS):
            watcher.next(lambda line: status_is("running")(line) and not named(line))
            time.sleep(2 + random.random())
            (folder / "slow").touch()
            begun = time.monotonic()
            slow.append(watcher.next(lambda line: named(line) == [1])["seen"] - begun)
            time.sleep(random.random())
            (folder / "stuck").touch()
            begun = time.monotonic()
            line = watcher.next(status_is("hung"))
            assert line["hang"]["culprit_ranks"] == [1]
            hung.append(line["seen"] - begun - HANG_AFTER)
            (folder / "slow").unlink()
            (folder / "stuck").unlink()
        (folder / "stop").touch()
        finish(job)
        assert watcher.exit_status() == 0
    finally:
        if job.poll() is None:
            kill_group(job)
        watcher.process.kill()
    return slow, hung


def watch_latency(folder: Path) -> None:
    """Two real ranks at 50 ms a step. Targets: 5 s for a slow rank, 2 s beyond --hang-after."""
    for way, delay in (("mpi", 20), ("gloo", 50)):
        slow, hung = latencies(folder / way, way, delay)
        print(
            f"{way}, {REPEATS} times: a rank {delay} ms slower is named after "
            f"{statistics.median(slow):.1f} s, at worst {max(slow):.1f} s; a hang "
            f"{statistics.median(hung):.1f} s beyond --hang-after, at worst {max(hung):.1f} s"
        )


def watch_day(_: Path) -> None:
    """24 healthy jobs of a simulated hour each, with random noise. Target: 1 false alarm."""
    first, alarms, windows = int(os.environ.get("SEED", 900)), 0, 0
    for seed in range(first, first + 24):
        pick = random.Random(seed)
        settings = {
            "ranks": pick.choice([2, 4, 8, 16]),
            "step": pick.choice([0.05, 0.2, 1]),
            "marks": int(pick.random() < 0.75),
            # The ranges of gpusim.noise.random_noise.
            "deviation": round(pick.uniform(0.005, 0.05), 3),
            "correlation": round(pick.uniform(0, 0.8), 2),
            "freedom": pick.randint(3, 8),
            "pauses": round(pick.uniform(0, 0.02), 3),
        }
        result = simulated(seed=seed, seconds=3600, hang_after=60, **settings)
        windows += result.totals["windows"]
        for second, text in result.of("finding", "hang", "crash"):
            alarms += 1
            print(f"seed {seed}, {settings}, at {second} s: {text}", flush=True)
    print(f"{alarms} false alarms in {windows} windows")


def watch_many_ranks(folder: Path) -> None:
    """1,024 ranks at a step a second, with 4 collectives each. Target: half a core; flat memory."""
    settings = {"ranks": 1024, "step": 1, "calls": 4, "slow_rank": 777, "hang_after": 60}
    # Even the shorter run has a long window, which takes the most memory.
    for seconds in (200, 2000):
        result = simulated(seconds=seconds, **settings)
        assert "Rank 777" in result.of("finding")[0][1]
        print(
            f"{seconds} simulated s: {result.totals['cpu_ns'] / SECOND / seconds:.3f} of a core, "
            f"{result.totals['peak_kb'] * 1024 / 1e6:.0f} MB with the simulator"
        )
    words = [f"{name}={value}" for name, value in settings.items()]
    job = start(SIMULATION, folder, *words, "seconds=120", "watched=0")
    wait_until(lambda: any(folder.glob("*.ddpt")))
    metrics = f"--prometheus={folder / 'watch.prom'}"
    said = run("time", "-f", "%e %U %S %M", DDPTRACE, "watch", "--format=json", metrics, folder)
    finish(job)
    assert "Rank 777" in said.stdout and "are skipped" not in said.stdout
    wall, user, system, kibibytes = map(float, said.stderr.split()[-4:])
    print(
        f"the command, with JSON and metrics, for {wall:.0f} real s: "
        f"{(user + system) / wall:.3f} of a core, {kibibytes * 1024 / 1e6:.0f} MB"
    )

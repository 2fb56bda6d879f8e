"""The HTML report's size and speed. As a program, it takes the README's screenshot."""

import statistics
import sys
from pathlib import Path

import parts  # noqa: F401

# isort: split
from browser import Browser
from gpusim import Fault, Job, simulate
from harness import TRACES, ddptrace

DRAWN = "performance.getEntriesByName('drawn')[0].startTime"


def page_of(job: Job, folder: Path) -> Path:
    simulate(job).write(folder / "run")
    ddptrace("report", "--format", "html", "-o", "run.html", "run", cwd=folder)
    return folder / "run.html"


def pictures(folder: Path) -> None:
    """The page of a simulated job of 1,024 ranks by 100 steps, and the size of .pftrace."""
    job = Job("tp", 1024, 100, tensor_parallel=8, layers=2, faults=[Fault(700, "input")])
    page, browser, times = page_of(job, folder), Browser(), []
    for _ in range(5):
        browser.open(page)
        times.append(browser.evaluate(DRAWN))
    browser.close()
    size, drawn = page.stat().st_size / 1e6, statistics.median(times) / 1000
    print(f"page: {size:.1f} MB (target: 5), drawn in {drawn:.2f} s (target: 2)")
    for source in sorted(TRACES.glob("*-*")):
        targets = [folder / "a.json", folder / "a.pftrace"]
        for target in targets:
            ddptrace("merge", source, "-o", target)
        share = targets[1].stat().st_size / targets[0].stat().st_size
        print(f"{source.name}: .pftrace is {share:.2f} x the .json (target: 0.33)")


def screenshot(folder: Path, target: Path) -> None:
    faults = [Fault(9, "input", 0.3, steps=range(14, 40))]
    job = Job(ranks=12, steps=40, ranks_per_host=4, jitter=0.03, faults=faults)
    browser = Browser()
    browser.open(page_of(job, folder), width=1200, height=1252)
    browser.screenshot(target)
    browser.close()


if __name__ == "__main__":
    screenshot(Path(sys.argv[1]), Path(sys.argv[2]))

"""Sets the reports on real jobs that hang or crash beside their faults."""

import os
import shutil
from pathlib import Path

from stuck_jobs import WAYS, errors, play


def chosen(variable: str, names: list[str]) -> list[str]:
    wanted = os.environ.get(variable, "").replace(",", " ").split()
    return [name for name in names if name in wanted or not wanted]


def real_hangs(folder: Path) -> None:
    """Three ranks with one fault, judged while they run and once they have ended.
    WAYS and FAULTS choose which. KEEP names a folder for the recordings and their summaries."""
    print(f"{'fault':20}{'way':10}{'live':30}ended")
    right = count = 0
    for way in chosen("WAYS", list(WAYS)):
        for fault in chosen("FAULTS", list(WAYS[way])):
            truth, run = WAYS[way][fault], folder / f"{way}-{fault}"
            live, ended = play(way, fault, run)
            wrong_live = errors(truth, live) if live else []
            if truth.outcome == "working":
                wrong_ended = [key for key in ("hang", "crash") if ended[key]]
            else:
                wrong_ended = errors(truth, ended)
            print(
                f"{fault:20}{way:10}{', '.join(wrong_live) or ('right' if live else '-'):30}"
                f"{', '.join(wrong_ended) or 'right'}",
                flush=True,
            )
            right += not wrong_live + wrong_ended
            count += 1
            if keep := os.environ.get("KEEP"):
                shutil.copytree(run, Path(keep) / run.name, dirs_exist_ok=True)
                summaries = [result["summary"] for result in (live, ended) if result]
                (Path(keep) / f"{run.name}.txt").write_text("\n\n".join(summaries) + "\n")
    print(f"right in {right} of {count} jobs")

"""Compares the breakdown with Holistic Trace Analysis, which runs in a Python of its own."""

import csv
import gzip
import io
import json
import math
import os
from pathlib import Path
from typing import Any

from harness import TRACES, US, ddptrace, run

IN_HTA = """
import json, sys
from hta.trace_analysis import TraceAnalysis
hta = TraceAnalysis(trace_dir=sys.argv[1], include_last_profiler_step=True)
table = hta.get_temporal_breakdown(visualize=False)
table = table.merge(hta.get_comm_comp_overlap(visualize=False))
open(sys.argv[2], "w").write(table.to_json(orient="records"))
"""
ON_GPU = ("kernel", "gpu_memcpy", "gpu_memset")
BUSY = ("exposed_wait_ns", "exposed_transfer_ns", "exposed_unmatched_ns", "copies_ns")


def in_whole_microseconds(job: Path, folder: Path) -> dict[int, int]:
    """Rounds as HTA does on loading, which would otherwise cost it 1 us of every kernel.

    Returns each rank's time from its first kernel to its last, which HTA takes for the whole."""
    spans = {}
    folder.mkdir()
    for path in job.iterdir():
        trace = json.loads(gzip.decompress(path.read_bytes()))
        slices = [event for event in trace["traceEvents"] if event["ph"] == "X"]
        for event in slices:
            start, end = math.ceil(event["ts"]), math.floor(event["ts"] + event["dur"])
            event["ts"], event["dur"] = start, max(end - start, 0)
        work = [event for event in slices if event.get("cat") in ON_GPU]
        span = max(e["ts"] + e["dur"] for e in work) - min(e["ts"] for e in work)
        spans[trace["distributedInfo"]["rank"]] = span * US
        (folder / path.stem).write_text(json.dumps(trace))
    return spans


def our_figures(rows: list[dict[str, str]], span: int) -> dict[str, float]:
    def total(*columns: str) -> float:
        return sum(int(row[column]) for row in rows for column in columns)

    edges = total("step_ns") - span
    return {
        "compute_time(us)": total("compute_ns") / US,
        "non_compute_time(us)": total(*BUSY) / US,
        "idle_time(us)": (total("input_ns", "idle_ns") - edges) / US,
        "comp_comm_overlap_pctg": 100 * (1 - total(*BUSY[:3]) / total("communication_ns")),
    }


def against_hta(folder: Path) -> None:
    """The largest difference over the ranks, of whole traces. Overlap is in percentage points."""
    for name in ("resnet-ddp4-rccl", "megatron-tp8") if TRACES.is_dir() else ():
        job, result = folder / name, folder / f"{name}.out"
        spans = in_whole_microseconds(TRACES / name, job)
        run(os.environ["DDPTRACE_HTA_PYTHON"], "-c", IN_HTA, job, result)
        table = ddptrace("report", job, "--format", "csv", "--table", "steps").stdout
        rows = list(csv.DictReader(io.StringIO(table)))
        worst: dict[str, float] = {}
        theirs: dict[str, Any]
        for theirs in json.loads(result.read_text()):
            own = [row for row in rows if int(row["rank"]) == theirs["rank"]]
            for key, value in our_figures(own, spans[theirs["rank"]]).items():
                scale = 1 if key.endswith("pctg") else theirs[key] / 100
                worst[key] = max(worst.get(key, 0), abs(value - theirs[key]) / scale)
        print(f"{name}: " + ", ".join(f"{key} {value:.3f}%" for key, value in worst.items()))

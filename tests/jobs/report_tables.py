# Follows the example of docs/python.md, on a simulated job of 8 ranks in which rank 2 is slow.
from pathlib import Path

import pandas
from IPython.core.formatters import DisplayFormatter

import ddptrace

report = ddptrace.report("run")
ranks = report.table("ranks")
assert list(ranks["rank"]) == list(range(report["world_size"]))
assert ranks["caused_wait_ns"].idxmax() == 2 and ranks["clock.offset_ns"].dtype == "Int64"
assert report.table("findings")["ranks"][0] == [2]
assert report.table("slow_groups").empty
steps = report.table("steps")
assert steps["judged"].sum() == report["steps"]["judged"] * report["world_size"]
assert report.table("collectives")["count"].sum() > 0
assert len(pandas.DataFrame(report["ranks"])) == report["world_size"]

report["ranks"][0]["wait_ns"], report["ranks"][1]["wait_ns"] = None, 2**62 + 1
waits = report.table("ranks")["wait_ns"]
assert waits[0] is pandas.NA and waits[1] == 2**62 + 1
try:
    report.table("verdict")
    raise AssertionError("that is no table")
except ValueError as error:
    assert "steps, collectives, findings" in str(error)

shown, _ = DisplayFormatter().format(report)
Path("notebook.html").write_text("<!doctype html><meta charset=utf-8>" + shown["text/html"])

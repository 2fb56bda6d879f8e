"""Runs `ddptrace ops`, and looks things up in its tables."""

import json

from harness import ddptrace

RULE = "-" * 20 + "  " + "-" * 12


def ops(*arguments):
    return json.loads(ddptrace("ops", "--format", "json", *arguments).stdout)


def find(table, name):
    return [row for row in table["rows"] if row["name"] == name]


def values(row, *keys):
    return tuple(row[key] for key in keys)


def printed(**milliseconds):
    """The lines of a small table, with a row for each name."""
    head = "Name  Self CPU %  Self CPU  CPU total %  CPU total  CPU time avg  # of Calls"
    rows = [f"{name}  1.00%  {ms}ms  1.00%  {ms}ms  {ms}ms  1" for name, ms in milliseconds.items()]
    return [RULE, head, RULE, *rows, RULE, "Self CPU time total: 9.000s"]

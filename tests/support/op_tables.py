"""Runs `ddptrace ops`, and looks things up in its tables."""

import json

from harness import ddptrace


def ops(*arguments):
    return json.loads(ddptrace("ops", "--format", "json", *arguments).stdout)


def find(table, name):
    return [row for row in table["rows"] if row["name"] == name]


def values(row, *keys):
    return tuple(row[key] for key in keys)

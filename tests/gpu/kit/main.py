"""Runs the checks, and prints a table for a bug report."""

import argparse
import platform
import shutil
import sys

from checks import CHECKS, Skipped
from jobs import RUNS, Host

MOST_SECONDS = 540
LONGEST_CELL = 300


def outcome(check, host):
    if not host.patience():
        return "FAILED", "no time was left"
    try:
        return "ok", check(host) or ""
    except Skipped as reason:
        return "skipped", str(reason)
    except Exception as error:
        return "FAILED", f"{type(error).__name__}: {error}"


def print_table(rows):
    rows = [("Check", "Result", "Details"), ("---",) * 3, *rows]
    width = max(len(row[0]) for row in rows)
    for name, result, details in rows:
        details = " ".join(details.replace("|", "/").split())[:LONGEST_CELL]
        print(f"| {name:{width}} | {result:7} | {details} |")


def main():
    names = [check.__name__ for check in CHECKS]
    parser = argparse.ArgumentParser("run", description=__doc__)
    parser.add_argument(
        "--quick", action="store_true", help="small jobs, whose figures mean little"
    )
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=", ".join(names))
    options = parser.parse_args()
    if set(options.checks) - set(names):
        parser.error(f"the checks are {', '.join(names)}")
    shutil.rmtree(RUNS, ignore_errors=True)
    RUNS.mkdir(parents=True)
    host = Host(options.quick, MOST_SECONDS)
    topics = ("ddptrace", "driver", "PyTorch", "NCCL", "CUPTI", "NVML")
    rows = [("host", "", f"{platform.platform()}, Python {platform.python_version()}")]
    rows += [(topic, *host.findings[topic]) for topic in topics if topic in host.findings]
    for check in CHECKS if host.gpus else ():
        if not options.checks or check.__name__ in options.checks:
            print(f"{check.__name__} ...", file=sys.stderr, flush=True)
            rows.append((check.__name__, *outcome(check, host)))
    print_table(rows)
    if not host.gpus:
        sys.exit("There is no usable GPU here. `make test` runs these checks on a simulated one.")
    failed = sum(row[1] == "FAILED" for row in rows)
    archive = shutil.make_archive(str(RUNS), "gztar", RUNS)
    print(f"\n{failed} failed. The rank files and logs are in {archive}.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())

"""Lists what scripts can rely on in a build: flags, config keys, statuses, columns and fields.

To write a release's lists beside the rank files that it recorded:

    DDPTRACE_BUILD=RELEASE/build python3 tests/support/interface.py tests/data/release-NAME
"""

import json
import re
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from gpusim import Fault, Job, simulate
from harness import DDPTRACE, column, ddptrace, run

RECORDINGS = ("mpi", "gloo", "nccl", "hang")
TABLE = """A title
Name  Self CPU %  Self CPU  CPU total %  CPU total  CPU time avg  CPU Mem  Self CPU Mem  \
CUDA Mem  Self CUDA Mem  # of Calls
aten::mm  1.00%  2ms  1.00%  2ms  2ms  8 b  8 b  8 b  8 b  1
"""
SORT_KEYS = """self_cpu cpu_total cpu_avg self_device device_total device_avg cpu_mem self_cpu_mem
    device_mem self_device_mem calls name none""".split()
COMMAND_LINES = (
    "--version",
    "--help",
    *(f"report --format {name} -o out.{name} gloo" for name in ("text", "html", "json", "csv")),
    *(f"report --format csv --table {name} gloo" for name in ("ranks", "steps", "collectives")),
    "report --all --output out.txt --steps 2:5 --threads 2 --no-mpi gloo",
    "report --last 10m --run {gloo} --hang-after 60s gloo",
    "report --fail-on-straggler mpi",
    "report --fail-on-straggler hang",
    "report absent",
    "report --unknown mpi",
    *(f"merge -o {name} nccl" for name in ("out.pftrace", "out.json", "out.json.gz", "-")),
    *(f"merge -o - --detail {level} nccl" for level in ("collectives", "gpu", "all")),
    "merge --output out.json --steps 2:5 --ranks 0,1-1 --threads 2 --no-mpi gloo",
    "merge -o - --worst --size-limit 500 --last 10m --run {gloo} gloo",
    "merge -o absent/out.json mpi",
    "merge mpi",
    "compare --format text -o out.txt --steps 2:5 --threads 2 gloo gloo",
    "compare --format json --output out.txt --last 10m gloo mpi",
    "compare --before-run {gloo} --after-run {mpi} gloo mpi",
    "compare gloo absent",
    "compare gloo",
    *(f"ops --format {name} -o ops.{name} gloo" for name in ("text", "json", "csv")),
    *(f"ops --format csv --table {name} gloo" for name in ("rows", "ranks")),
    *(f"ops --sort {key} gloo" for key in SORT_KEYS),
    "ops --group-by shape --group-by stack:3 --limit 5 --output ops.txt slow",
    "ops --group-by stack --steps 2:5 --ranks 0 --run {gloo} --threads 2 gloo",
    "ops --diff gloo mpi",
    "ops table.log",
    "ops absent",
    "ops --sort unknown gloo",
    *(f"record -o run --config {name} -- true" for name in ("full", "light", "window")),
    "record --output run --master-addr 127.0.0.1 --master-port 29500 -- true",
    "record -o run -- false",
    "record -o run -- ./absent",
    "record -o run -- ./table.log",
    "record -o run --config absent -- true",
    "record -o run",
    "doctor -o run --config light --python false",
    "doctor --output run --unknown",
)
CONFIGS = (
    {"description": "text", "detail": "full", "buffer_kb": 4, "max_file_mb": 1},
    {"detail": "light", "drop_oldest": True, "set_environment": False},
    {"probe_clocks": False, "probe_interval_s": 1, "rendezvous_timeout_s": 0},
    {"cupti": False, "cupti_library": "libcupti.so", "stall_flush_s": 1},
    {"nccl_plugin": False, "channel_timing": True},
    {"window": {"first_step": 0, "last_step": 9, "outside": "off"}},
    {"window": {"start_s": 0, "duration_s": 1, "signal": "SIGUSR1", "outside": "light"}},
    {"window": {"signal": "SIGUSR2"}},
    {"unknown": 1},
)
CSV_COMMANDS = (
    *(f"report --table {name} nccl" for name in ("ranks", "steps", "collectives")),
    *(f"ops --table {name} slow" for name in ("rows", "ranks")),
    "ops --diff slow nccl",
)
JSON_COMMANDS = (
    *(f"report {name}" for name in (*RECORDINGS, "slow", "pipeline", "network")),
    *(f"compare {pair}" for pair in ("slow network", "network slow", "gloo mpi", "nccl hang")),
    *(f"ops {words}" for words in ("nccl", "table.log", "--diff slow network")),
    "ops --group-by shape --group-by stack slow",
)


def write_inputs(release, folder):
    for name in RECORDINGS:
        shutil.copytree(release / name, folder / name)
    stalls = Fault(2, "host", 1, "gc", range(1, 16, 4))
    for name, job in {
        "slow": Job(steps=16, faults=[Fault(1, "compute", 0.4), Fault(1, "input"), stalls]),
        "pipeline": Job("pipeline", faults=[Fault(rank, "workload") for rank in (2, 3)]),
        "network": Job("tp", 8, tensor_parallel=2, slow_network=4, slow_group=("tp", 5)),
    }.items():
        simulate(job).write(folder / name)
    (folder / "table.log").write_text(TABLE)


def flags(folder):
    for command in re.findall(r"^  (\w+)  ", ddptrace("--help").stdout, re.M):
        for names in re.findall(r"^  (-\S+(?: -\S+)?)", ddptrace(command, "--help").stdout, re.M):
            yield from (f"{command} {name}" for name in names.split(", "))


def exit_statuses(folder):
    runs = {name: next((folder / name).iterdir()).name.split("-")[2] for name in RECORDINGS}
    for line in COMMAND_LINES:
        done = run(DDPTRACE, *line.format(**runs).split(), status=None, cwd=folder)
        yield f"{done.returncode} {line}"


def record_with(config, folder):
    (folder / "config.json").write_text(json.dumps(config))
    command = "record -o run --config config.json -- true"
    return run(DDPTRACE, *command.split(), status=None, cwd=folder)


def config_keys(folder):
    """The complaint about an unknown key lists the known ones."""
    for prefix, config in (("", {"unknown": 1}), ("window.", {"window": {"unknown": 1}})):
        (keys,) = re.findall(r"\w+(?:, \w+){3,}", record_with(config, folder).stderr)
        yield from (prefix + key for key in keys.split(", "))


def config_statuses(folder):
    for config in CONFIGS:
        yield f"{record_with(config, folder).returncode} {json.dumps(config)}"


def output(line, form, folder):
    return ddptrace(*line.split(), "--format", form, cwd=folder).stdout


def csv_columns(folder):
    for line in CSV_COMMANDS:
        yield f"{line}: {output(line, 'csv', folder).splitlines()[0]}"


def typed_paths(value, path):
    kinds = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
    yield path, kinds.get(type(value), "number")
    if isinstance(value, dict):
        for key, member in value.items():
            yield from typed_paths(member, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from typed_paths(item, f"{path}[]")


def json_fields(folder):
    """Each field's path and type. One that is null in all these outputs has no type."""
    kinds = {}
    for line in JSON_COMMANDS:
        for path, kind in typed_paths(json.loads(output(line, "json", folder)), line.split()[0]):
            kinds.setdefault(path, set()).update({kind} - {"null"})
    for path, seen in kinds.items():
        yield from (f"{path} {kind}".strip() for kind in sorted(seen) or [""])


def recordings(folder):
    """What is in each recording."""
    for name in RECORDINGS:
        result = json.loads(output(f"report {name}", "json", folder))
        events = json.loads(ddptrace("merge", "-o", "-", name, cwd=folder).stdout)["traceEvents"]
        slices = Counter(e["cat"] for e in events if e["ph"] == "X" and "ddptrace" not in e["cat"])
        facts = {key: column(result, key) for key in ("events", "steps", "collectives", "ended")}
        facts |= {
            "slices": dict(sorted(slices.items())),
            "matching": result["collectives"],
            "verdict": result["verdict"],
            "stragglers": [[each["rank"], each["cause"]] for each in result["stragglers"]],
            "absent": result["hang"] and result["hang"]["absent_ranks"],
            "warnings": len(result["warnings"]),
        }
        yield from (f"{name} {key} {json.dumps(value)}" for key, value in facts.items())


LISTS = (flags, exit_statuses, config_keys, config_statuses, csv_columns, json_fields, recordings)

if __name__ == "__main__":
    release = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        write_inputs(release, Path(scratch))
        for make in LISTS:
            lines = [f"{line}\n" for line in make(Path(scratch))]
            (release / f"{make.__name__}.txt").write_text("".join(lines))

"""Writes a run as Nsight Systems would export it, with PyTorch's and NCCL's NVTX ranges."""

import json
import sqlite3
import struct
import zlib
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from . import kineto
from .programs import ELEMENT_BYTES

WORK = "start, end, deviceId, streamId, correlationId, globalPid"
SHAPE = "gridX, gridY, gridZ, blockX, blockY, blockZ"
TABLES = {
    "StringIds": "id INTEGER PRIMARY KEY, value",
    "TARGET_INFO_SESSION_START_TIME": "utcEpochNs",
    "TARGET_INFO_SYSTEM_ENV": "name, value",
    "META_DATA_CAPTURE": "name, value",
    "PROCESSES": "globalPid, pid, name",
    "DIAGNOSTIC_EVENT": "severity, text, globalPid",
    "MPI_RANKS": "globalTid, rank",
    "MPI_COMMUNICATORS": "rank, commHandle, parentHandle, localRank, size, groupRoot, groupRootUid",
    "MPI_COLLECTIVES_EVENTS": "start, end, globalTid, textId, commHandle, size",
    "MPI_P2P_EVENTS": "start, end, globalTid, textId, commHandle, remoteRank, size",
    "MPI_START_WAIT_EVENTS": "start, end, globalTid, textId",
    "NVTX_EVENTS": "start, end, eventType, text, globalTid, textId, domainId, jsonText, binaryData",
    "NVTX_PAYLOAD_SCHEMA_ENTRIES": "domainId, schemaId, idx, type, name, offset",
    "CUPTI_ACTIVITY_KIND_RUNTIME": "start, end, globalTid, correlationId, nameId",
    "CUPTI_ACTIVITY_KIND_KERNEL": f"{WORK}, demangledName, {SHAPE}",
    "CUPTI_ACTIVITY_KIND_MEMCPY": f"{WORK}, bytes, copyKind, srcKind, dstKind",
    "CUPTI_ACTIVITY_KIND_GRAPH_TRACE": f"{WORK}, graphId",
}
MARK, PUSH_POP, START_END = 34, 59, 60
COMMUNICATOR, BYTES = "NCCL communicator ID", "Message size [bytes]"
FUNCTIONS = {
    "allreduce": "ncclAllReduce",
    "broadcast": "ncclBroadcast",
    "_allgather_base": "ncclAllGather",
    "_reduce_scatter_base": "ncclReduceScatter",
    "send": "ncclSend",
    "recv": "ncclRecv",
}
SESSION_START_NS = kineto.BASE_NS + kineto.START_NS - 100 * 10**9


def global_id(pid, tid=0):
    return 1 << 48 | pid << 24 | tid


class Export:
    """Rows by table. As in a real export, a table with no rows is not created."""

    def __init__(self, host=None, environment=None):
        self.rows, self.strings, self.schemas = {}, {}, {}
        self.add("TARGET_INFO_SESSION_START_TIME", SESSION_START_NS)
        if host:
            self.add("TARGET_INFO_SYSTEM_ENV", "Hostname", host)
        for name, value in (environment or {}).items():
            self.add("META_DATA_CAPTURE", "PROCESS_0:ENVIRONMENT_VARIABLE", f'{name}="{value}"')

    def add(self, table, *row):
        self.rows.setdefault(table, []).append(row)

    def string(self, text):
        if text not in self.strings:
            self.strings[text] = len(self.strings)
            self.add("StringIds", self.strings[text], text)
        return self.strings[text]

    def range(self, start, end, thread, text, kind=PUSH_POP):
        self.add("NVTX_EVENTS", start, end, kind, text, thread, None, 0, None, None)

    def nccl(self, start, end, thread, function, payload=None, form="json"):
        """`form` is how it was exported: "json", "blobs" or None."""
        text = blob = None
        if payload:
            schema = self.schemas.setdefault(tuple(payload), (1 << 24) + len(self.schemas))
            codes = "".join("Q" if name in (COMMUNICATOR, BYTES) else "i" for name in payload)
            data = struct.pack(f"<{codes}", *payload.values())
            text = json.dumps(payload) if form == "json" else None
            blob = struct.pack("<4Q", 1, schema, len(data), 32) + data if form == "blobs" else None
        name = self.string(function)
        self.add("NVTX_EVENTS", start, end, PUSH_POP, None, thread, name, 1, text, blob)

    def call(self, start, end, thread, correlation, name):
        self.add("CUPTI_ACTIVITY_KIND_RUNTIME", start, end, thread, correlation, self.string(name))

    def kernel(self, start, end, device, stream, correlation, pid, name, shape=(1,) * 6):
        place = (start, end, device, stream, correlation, global_id(pid))
        self.add("CUPTI_ACTIVITY_KIND_KERNEL", *place, self.string(name), *shape)

    def save(self, path):
        entries = []
        for names, schema in self.schemas.items():
            offset = 0
            for index, name in enumerate(names):
                kind, size = {COMMUNICATOR: (18, 8), BYTES: (22, 8)}.get(name, (5, 4))
                entries.append((1, schema, index, kind, name, offset or None))
                offset += size
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).unlink(missing_ok=True)
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            for table, rows in (self.rows | {"NVTX_PAYLOAD_SCHEMA_ENTRIES": entries}).items():
                if rows:
                    database.execute(f"CREATE TABLE {table} ({TABLES[table]})")
                    marks = ",".join("?" * len(rows[0]))
                    database.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)
        return Path(path)


@dataclass
class Capture:
    """How the job was profiled and exported."""

    nvtx: bool = True
    operators: bool = True  # emit_nvtx
    payloads: str | None = "json"
    from_start: bool = False  # so the communicators' creation is in it
    step_name: str | None = "iteration {}"


def add_rank(export, run, rank, capture=None):
    """Translates the rank's profiler trace, so that both formats hold the same job."""
    capture = capture or Capture()
    modern = type(run)(replace(run.job, era="new"), run.timelines)
    trace = kineto.RankTrace(modern, rank, kineto.name_groups(run.job))
    events = [event for event in json.loads(f"[{trace.body()}]") if event["ph"] == "X"]
    writer = RankWriter(export, trace, capture)
    export.add("PROCESSES", global_id(trace.pid), trace.pid, "python")
    for event in events:
        start = kineto.BASE_NS + round(event["ts"] * 1000) - SESSION_START_NS
        writer.add(event, start, start + round(event["dur"] * 1000))


class RankWriter:
    def __init__(self, export, trace, capture):
        self.export, self.trace, self.capture = export, trace, capture
        self.announced, self.known = [], set()

    def add(self, event, start, end):
        export, name, args, pid = self.export, event["name"], event["args"], self.trace.pid
        if event["cat"] == "kernel":
            place = (args["device"], args["stream"], args["correlation"], pid)
            export.kernel(start, end, *place, name, (*args["grid"], *args["block"]))
        elif event["cat"] == "gpu_memcpy":
            place = (args["device"], args["stream"], args["correlation"], global_id(pid))
            kinds = (1, 1, 2) if "HtoD" in name else (2, 2, 0)
            export.add("CUPTI_ACTIVITY_KIND_MEMCPY", start, end, *place, args["bytes"], *kinds)
        elif event["cat"] in ("cuda_runtime", "cuda_driver"):
            thread = global_id(pid, event["tid"])
            version = "_v7000" if event["cat"] == "cuda_runtime" else ""
            export.call(start, end, thread, args["correlation"], name + version)
            if name == "cuLaunchKernel" and self.capture.nvtx:
                self.add_nccl_calls(start, end, thread)
        elif self.capture.nvtx:
            self.add_range(name, args, start, end, global_id(pid, event["tid"]))

    def add_range(self, name, args, start, end, thread):
        if args.get("Collective name", "wait") != "wait":
            self.announced.append(args)
        if name.startswith("ProfilerStep#"):
            if self.capture.step_name:
                self.export.range(start, end, thread, self.capture.step_name.format(name[13:]))
        elif self.capture.operators:
            sizes = f", sizes = {args['Input Dims']}" if "Input Dims" in args else ""
            self.export.range(start, end, thread, f"{name}, op_id = {args['External id']}{sizes}")

    def calls_of(self, args):
        """NCCL's functions and their payloads, for what PyTorch has announced."""
        name, group = args["Collective name"], args["Process Group Name"]
        members = next(m for m, n in self.trace.group_names.items() if n == group)
        payload = {COMMUNICATOR: 1 << 63 | zlib.crc32(group.encode())}
        if self.capture.from_start and group not in self.known:
            own = {"No. of ranks": len(members), "Rank": members.index(self.trace.rank)}
            self.known.add(group)
            yield "ncclCommInitRankConfig", payload | own
        shares = len(members) if name in ("_reduce_scatter_base", "all_to_all") else 1
        payload = payload | {BYTES: args["In msg nelems"] * ELEMENT_BYTES // shares}
        if name == "all_to_all":
            yield "ncclCommCount", None
            for peer in range(len(members)):
                yield from (
                    (each, payload | {"Peer rank": peer}) for each in ("ncclSend", "ncclRecv")
                )
        elif name in ("send", "recv"):
            peer = members.index(args.get("Dst Rank", args.get("Src Rank")))
            yield FUNCTIONS[name], payload | {"Peer rank": peer}
        else:
            yield FUNCTIONS[name], payload

    def add_nccl_calls(self, start, end, thread):
        """The last of them has the launch within it."""
        calls = [call for args in self.announced for call in self.calls_of(args)]
        self.announced = []
        before = [call for call in calls if call[0].startswith("ncclComm")]
        calls = [call for call in calls if call not in before]
        if calls[0][0] in ("ncclSend", "ncclRecv"):
            calls = [("ncclGroupStart", None), *calls, ("ncclGroupEnd", None)]
        calls = before + calls
        for place, (function, payload) in enumerate(calls, -len(calls)):
            until = end + 1 if place == -1 else start + 2 * place + 1
            self.export.nccl(
                start + 2 * place, until, thread, function, payload, self.capture.payloads
            )


def export_of(run, ranks, environment=None, capture=None):
    export = Export(f"node{ranks[0] // run.job.ranks_per_host:03}", environment)
    for rank in ranks:
        add_rank(export, run, rank, capture)
    return export


def write_by_rank(run, folder, capture=None):
    """As `torchrun --no-python nsys profile python ...` would."""
    for rank in range(run.job.ranks):
        environment = {"RANK": rank, "WORLD_SIZE": run.job.ranks}
        export_of(run, [rank], environment, capture).save(
            Path(folder) / f"report{9 * rank + 1}.sqlite"
        )
    return Path(folder)


def write_by_host(run, folder, capture=None):
    """As `nsys profile torchrun ...` on each host would."""
    ranks, width = range(run.job.ranks), run.job.ranks_per_host
    for first in ranks[::width]:
        export = export_of(run, ranks[first : first + width], capture=capture)
        export.save(Path(folder) / f"host{first // width}.sqlite")
    return Path(folder)

"""Runs a model of a job until it ends or sticks, and writes its Flight Recorder dumps.

A rank's host enqueues calls up to the next that synchronises with its GPU. The GPU takes them in
order, and goes past an asynchronous one until the program waits for it.
"""

import json
import pickle
import random
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

START, MS = 1_760_000_000 * 10**9, 10**6
TIMEOUT_MS = 600_000
SYNC = "sync"  # as by loss.item()


@dataclass(eq=False)
class Call:
    name: str  # "all_reduce", "send", ...
    members: tuple
    elements: int = 1024
    peer: int = None
    is_async: bool = False
    line: int = 10
    sequence: int = 0
    is_done: bool = False


@dataclass
class Wait:
    call: Call


@dataclass
class Job:
    programs: list  # by rank: Calls, Waits and SYNCs
    frozen: dict = field(default_factory=dict)  # rank: where in its program its host stops
    halted: dict = field(default_factory=dict)  # rank: where its GPU does

    def run(self):
        partners = {}
        for rank, program in enumerate(self.programs):
            counts = Counter()
            for call in (step for step in program if isinstance(step, Call)):
                route = call.peer is not None and (
                    (rank, call.peer) if call.name == "send" else (call.peer, rank)
                )
                counts[call.members, route] += 1
                call.sequence = counts[call.members, route]
                partners.setdefault((call.members, route, call.sequence), []).append(call)
        self.hosts, self.gpus = [0] * len(self.programs), [0] * len(self.programs)
        self.started, self.times = set(), {}
        self.round = 0
        while any([self.advance(rank) for rank in range(len(self.programs))]) | self.finish(
            partners
        ):
            self.round += 1
        return self

    def finish(self, partners):
        ready = [
            key
            for key, calls in partners.items()
            if len(calls) == (2 if key[1] else len(key[0]))
            and all(call in self.started for call in calls)
            and len({(call.elements, key[1] or call.name) for call in calls}) == 1
        ]
        for key in ready:
            for call in partners.pop(key):
                call.is_done = True
        return bool(ready)

    def advance(self, rank):
        program, before = (
            self.programs[rank],
            (self.hosts[rank], self.gpus[rank], len(self.started)),
        )
        while self.hosts[rank] < self.frozen.get(rank, len(program)):
            step = program[self.hosts[rank]]
            if step == SYNC and self.gpus[rank] < self.hosts[rank]:
                break
            self.times[id(step)] = START + self.round * MS + self.hosts[rank] * 1000
            self.hosts[rank] += 1
        while self.gpus[rank] < min(self.hosts[rank], self.halted.get(rank, len(program))):
            step = program[self.gpus[rank]]
            if isinstance(step, Call):
                self.started.add(step)
            call = step.call if isinstance(step, Wait) else step
            if step != SYNC and not call.is_done and (call is not step or not call.is_async):
                break
            self.gpus[rank] += 1
        return before != (self.hosts[rank], self.gpus[rank], len(self.started))

    def dump(self, rank, backend="nccl", ring=2000, only_active=False, timing=False, hashed=False):
        calls = [step for step in self.programs[rank][: self.hosts[rank]] if isinstance(step, Call)]
        everywhere = {s.members for p in self.programs for s in p if isinstance(s, Call)}
        order = sorted(everywhere, key=lambda members: (-len(members), members))
        names = {m: f"{hash(m) % 16**8:08x}z" if hashed else str(n) for n, m in enumerate(order)}
        ids = {members: n for n, members in enumerate(m for m in order if rank in m)}
        entries, status, collectives, messages = [], {}, Counter(), Counter()
        for call in calls:
            members, title = call.members, f"{backend}:{call.name}"
            counts = collectives if call.peer is None else messages
            counts[members] += 1
            if call.peer is not None:
                arrow = "->" if call.name == "send" else "<-"
                title += f" {members.index(rank)}{arrow}{members.index(call.peer)}"
            own = status.setdefault(str(ids[members]), {"last_completed_collective": -1})
            own["last_enqueued_collective"] = counts[members]
            if call.is_done:
                own["last_completed_collective"] = counts[members]
            created = self.times[id(call)]
            has_started = timing and call in self.started
            entries.append(
                {
                    "frames": [
                        {"name": call.name, "filename": "/site-packages/torch/c10d.py", "line": 1},
                        {"name": "step", "filename": "/job/train.py", "line": call.line},
                    ],
                    "record_id": len(entries),
                    "pg_id": ids[members],
                    "process_group": (names[members], "undefined"),
                    "collective_seq_id": collectives[members],
                    "p2p_seq_id": messages[members],
                    "profiling_name": title,
                    "time_created_ns": created,
                    "input_sizes": [[call.elements]],
                    "input_dtypes": ["Float"],
                    "output_sizes": [[call.elements]],
                    "output_dtypes": ["Float"],
                    "state": "completed"
                    if call.is_done
                    else "started"
                    if has_started
                    else "scheduled",
                    "time_discovered_completed_ns": created + 100 * MS if call.is_done else None,
                    "retired": call.is_done,
                    "timeout_ms": TIMEOUT_MS,
                    "is_p2p": call.peer is not None,
                }
            )
        used = {call.members for call in calls}
        return {
            "version": "2.10",
            "pg_config": {
                names[m]: {"name": names[m], "desc": "undefined", "ranks": str(list(m))}
                for m in order
                if m in used or (m == order[0] and rank in m)
            },
            "pg_status": status,
            "entries": [e for e in entries[-ring:] if not (only_active and e["retired"])],
        }

    def dumps(self, **options):
        return [self.dump(rank, **options) for rank in range(len(self.programs))]


def as_json(dump):
    """PyTorch's JSON has sorted keys, no stacks, 0 for no time, and statuses in quotes."""
    entries = [
        {key: 0 if value is None else value for key, value in entry.items() if key != "frames"}
        for entry in dump["entries"]
    ]
    status = {id: {k: str(v) for k, v in own.items()} for id, own in dump["pg_status"].items()}
    rest = {key: value for key, value in dump.items() if key != "entries"}
    whole = rest | {"pg_status": status} | ({"entries": entries} if entries else {})
    return json.dumps(whole, sort_keys=True, separators=(",", ":")).encode()


def as_pickle(dump):
    return pickle.dumps(dump, protocol=2)


def write(dumps, folder, encode=as_pickle, name="nccl_trace_rank_{}"):
    """A dump that is None gets no file."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for rank, dump in enumerate(dumps):
        if dump is not None:
            (folder / name.format(rank)).write_bytes(encode(dump))
    return folder


def data_parallel(ranks=4, steps=8):
    """Step N's allreduce is at index 2 * N."""
    world = tuple(range(ranks))
    return [[x for _ in range(steps) for x in (Call("all_reduce", world), SYNC)] for _ in world]


def parallel_3d(tensor, stages, data, steps=3, microbatches=2, overlaps=False):
    ranks = range(tensor * stages * data)
    place = {r: (r % tensor, r // tensor % data, r // (tensor * data)) for r in ranks}

    def group(rank, axis):
        others = [a for a in range(3) if a != axis]
        return tuple(r for r in ranks if all(place[r][a] == place[rank][a] for a in others))

    def program(rank):
        row, replicas, pipe = (group(rank, axis) for axis in range(3))
        stage, out = place[rank][2], [Call("all_reduce", tuple(ranks), 1)]
        for _ in range(steps):
            pending = []
            for way in (1, -1):
                for _ in range(microbatches):
                    if 0 <= stage - way < stages:
                        out.append(Call("recv", pipe, peer=pipe[stage - way]))
                    if tensor > 1:
                        out += [Call("_all_gather_base", row), Call("_reduce_scatter_base", row)]
                    if 0 <= stage + way < stages:
                        out.append(Call("send", pipe, peer=pipe[stage + way], is_async=overlaps))
                        pending.append(out[-1])
            for _ in range(2 if data > 1 else 0):
                out.append(Call("all_reduce", replicas, is_async=overlaps))
                pending.append(out[-1])
            out += [*map(Wait, pending), Call("all_reduce", tuple(ranks), 1), SYNC]
        return out

    return [program(rank) for rank in ranks]


def random_job(seed):
    """A job, its fault (None, "frozen" or "halted"), the culprit, and options for its dumps."""
    chance = random.Random(seed)
    shape = chance.choice([(2, 2, 2), (1, 4, 2), (2, 3, 1), (4, 1, 2), (1, 1, 5), (2, 4, 2)])
    programs = parallel_3d(*shape, overlaps=chance.random() < 0.5)
    fault, rank = (
        chance.choice([None, "frozen", "frozen", "halted"]),
        chance.randrange(len(programs)),
    )
    where = {rank: chance.randrange(len(programs[rank]) // 3, len(programs[rank]) - 2)}
    options = {
        "ring": chance.choice([2000, 2000, 40]),
        "only_active": chance.random() < 0.3,
        "timing": chance.random() < 0.3,
        "hashed": chance.random() < 0.3,
    }
    return Job(programs, **({fault: where} if fault else {})).run(), fault, rank, options

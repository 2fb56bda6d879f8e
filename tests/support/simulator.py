"""Writes profiler traces of a made-up GPU job whose truth is known.

Each step loads input, then runs layers that each end in a blocking allreduce within the
tensor-parallel group, if there is one. Gradient buckets are reduced across the data-parallel
group on a second stream, while backward goes on.
"""

import json
import random
from dataclasses import dataclass, field

US, MS = 10**3, 10**6
START = 5000 * 10**9


@dataclass
class Job:
    ranks: int = 4
    steps: int = 10
    tensor_parallel: int = 1
    buckets: tuple = (300_000, 6_000_000, 6_000_000, 6_000_000)
    delay: object = None  # (rank, step) -> extra input time in ns
    transfer: int = 400 * US
    end_noise: int = 10 * US
    # "numbered": groups and sequence numbers. "named": groups only.
    # "sized": only the group's size, as in 2024. "bare": nothing, as in 2022.
    era: str = "numbered"
    step_marks: bool = True
    clocks: dict = field(default_factory=dict)  # rank -> (offset in ns, drift in ppm)
    windows: dict = field(default_factory=dict)  # rank -> range of the steps that it traced
    lost: set = field(default_factory=set)  # (rank, index of its collective)
    seed: int = 1


@dataclass
class Call:
    members: list
    sequence: int
    elements: int
    step: int
    start: int
    end: int


class Simulation:
    def __init__(self, job):
        self.job = job
        self.random = random.Random(job.seed)
        everyone = range(job.ranks)
        self.kernels = [[] for _ in everyone]
        self.calls = [[] for _ in everyone]
        self.steps = [[] for _ in everyone]
        self.clock = [START] * job.ranks
        self.sequences = {}
        size = job.tensor_parallel
        self.tensor_groups = [list(everyone[i : i + size]) for i in everyone[::size] if size > 1]
        self.data_groups = [list(everyone[i::size]) for i in range(size) if job.ranks > size]
        for step in range(job.steps):
            self.run_step(step)
        self.middle = (START + max(self.clock)) // 2

    def compute(self, step, duration):
        for rank, start in enumerate(self.clock):
            self.clock[rank] += int(duration * self.random.gauss(1, 0.02))
            self.kernels[rank].append((step, start, self.clock[rank]))

    def allreduce(self, members, elements, step, ready):
        sequence = self.sequences[tuple(members)] = self.sequences.get(tuple(members), 0) + 1
        end = max(ready[rank] for rank in members)
        end += int(self.job.transfer * self.random.uniform(1, 1.1))
        for rank in members:
            own_end = end + self.random.randint(-self.job.end_noise, self.job.end_noise)
            self.calls[rank].append(Call(members, sequence, elements, step, ready[rank], own_end))
            ready[rank] = own_end + 2 * US

    def run_step(self, step):
        begin = list(self.clock)
        for rank in range(self.job.ranks):
            self.clock[rank] += MS + (self.job.delay(rank, step) if self.job.delay else 0)
        self.compute(step, 20 * MS)
        stream = list(self.clock)
        for elements in self.job.buckets:
            self.compute(step, 8 * MS)
            for members in self.tensor_groups:
                self.allreduce(members, 1_000_000, step, self.clock)
            stream = [max(pair) for pair in zip(stream, self.clock)]
            for members in self.data_groups:
                self.allreduce(members, elements, step, stream)
        self.clock = [max(pair) for pair in zip(stream, self.clock)]
        self.compute(step, 3 * MS)
        for rank in range(self.job.ranks):
            self.steps[rank].append((step, begin[rank], self.clock[rank]))

    def local(self, rank, time):
        offset, ppm = self.job.clocks.get(rank, (0, 0))
        return time + offset + round((time - self.middle) * ppm / 1e6)

    def true_offset(self, rank, reference=0):
        return self.local(rank, self.middle) - self.local(reference, self.middle)

    def traced(self, rank, step):
        return step in self.job.windows.get(rank, range(self.job.steps))

    def kept_calls(self, rank):
        return [
            call
            for index, call in enumerate(self.calls[rank])
            if self.traced(rank, call.step) and (rank, index) not in self.job.lost
        ]

    def matchable(self, present):
        """How many collectives are in the file of every member that has one, and at least two."""
        seen = {}
        for rank in present:
            for call in self.kept_calls(rank):
                seen.setdefault((tuple(call.members), call.sequence), set()).add(rank)
        return sum(len(r) > 1 and r == set(key[0]) & set(present) for key, r in seen.items())

    def slice(self, rank, category, name, lane, start, end, args=None):
        begin = self.local(rank, start)
        event = {"ph": "X", "cat": category, "name": name, "pid": lane[0], "tid": lane[1]}
        times = {"ts": begin / US, "dur": (self.local(rank, end) - begin) / US}
        return event | times | {"args": args or {}}

    def collective_events(self, rank, call, correlation):
        host, issued = (100, 1), call.start - 40 * US
        stream = 20 if call.members in self.tensor_groups else 21
        comms = {}
        if self.job.era == "sized":
            inputs = ["", str(call.sequence), "94", "0", "", "[]", "[]", str(len(call.members))]
            comms = {"Concrete Inputs": inputs}
        elif self.job.era != "bare":
            comms = {
                "Collective name": "allreduce",
                "Process Group Name": str(
                    (self.tensor_groups + self.data_groups).index(call.members)
                ),
                "Process Group Ranks": str(call.members),
                "Group size": len(call.members),
            }
        if self.job.era == "numbered":
            comms["Seq"] = call.sequence
        # A thread makes one call at a time, even when two kernels start together.
        issued += (stream - 20) * 10 * US - issued % (20 * US)
        shape = {"Input Dims": [[call.elements]], "Input type": ["float"]}
        link = {"correlation": correlation}
        for margin, category, name, args in (
            (3, "cpu_op", "record_param_comms", comms),
            (2, "user_annotation", "nccl:all_reduce", shape),
            (1, "cuda_runtime", "cudaLaunchKernel", link),
        ):
            yield self.slice(
                rank, category, name, host, issued - margin * US, issued + margin * US, args
            )
        yield self.slice(
            rank, "kernel", "ncclDevKernel_Generic", (0, stream), call.start, call.end, link
        )

    def trace(self, rank):
        events = []
        for step, start, end in self.steps[rank]:
            if self.job.step_marks and self.traced(rank, step):
                name = f"ProfilerStep#{step + 5}"
                events.append(self.slice(rank, "user_annotation", name, (100, 1), start, end))
        for step, start, end in self.kernels[rank]:
            if self.traced(rank, step):
                events.append(self.slice(rank, "kernel", "gemm", (0, 7), start, end))
        for correlation, call in enumerate(self.kept_calls(rank)):
            events.extend(self.collective_events(rank, call, correlation))
        self.random.shuffle(events)
        info = {"backend": "nccl", "rank": rank, "world_size": self.job.ranks}
        return {"distributedInfo": info, "traceEvents": events}

    def write(self, folder, ranks=None):
        folder.mkdir(parents=True, exist_ok=True)
        for rank in ranks or range(self.job.ranks):
            (folder / f"rank{rank}.json").write_text(json.dumps(self.trace(rank)))
        return folder


def random_case(seed):
    """Returns a simulation, the ranks that have a file, and the culprits."""
    pick = random.Random(seed)
    ranks, tensor_parallel = pick.choice([(2, 1), (3, 1), (4, 1), (8, 1), (4, 2), (8, 2), (8, 4)])
    steps = pick.choice([6, 10, 24])
    extra = int(pick.uniform(4, 50) * MS)
    kind = pick.choice(["one", "one", "two", "healthy", "rotating"])
    count = {"one": 1, "two": 2 if ranks == 8 and tensor_parallel == 1 else 1}.get(kind, 0)
    culprits = sorted(pick.sample(range(ranks), count))

    def delay(rank, step):
        return extra * (rank in culprits or (kind == "rotating" and rank == step % ranks))

    job = Job(ranks, steps, tensor_parallel, delay=delay, seed=seed)
    job.era = pick.choice(["numbered", "named", "sized", "bare"])
    job.step_marks = pick.random() < 0.8
    for rank in range(ranks):
        job.clocks[rank] = (pick.randint(-12000, 12000) * MS, pick.uniform(-25, 25))
        if pick.random() < 0.2:
            job.windows[rank] = range(pick.randint(0, 1), steps - pick.randint(0, 1))
        if pick.random() < 0.3:
            job.lost.add((rank, pick.randrange(steps * 4)))
    present = list(range(ranks))
    if ranks > 2 and pick.random() < 0.3:
        present.remove(pick.choice([*culprits, pick.randrange(ranks)]))
    return Simulation(job), present, culprits

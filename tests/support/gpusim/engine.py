"""Runs the ranks' programs against each other in integer nanoseconds.

Streams only ever wait for work that was launched earlier, so a rank's times can be worked out in
program order. Each rank is a generator that yields when it needs the end of a collective that
some member has not reached yet. Yielding takes no simulated time: the host still runs ahead.
"""

from collections import deque
from itertools import cycle

from .programs import COMM, COPY, ELEMENT_BYTES, KERNEL, NETWORK_BYTES_PER_NS, WAIT

UNTRACED_STEPS = 3  # first, so that the window opens on a job in its stride
LAUNCH_LATENCY_NS = 4_000
KERNEL_GAP_NS = 1_200
NETWORK_LATENCY_NS = 15_000
MAX_END_SKEW_NS = 30_000
NOISE_SAMPLES = 4_096


class Collective:
    __slots__ = ("starts", "ends", "waiting")

    def __init__(self):
        self.starts, self.ends, self.waiting = {}, None, []


class Communicator:
    """A group, or a pair within one. Its members' n-th calls meet."""

    def __init__(self, job, members, slowdown, name):
        self.members, self.slowdown, self.jitter = members, slowdown, job.jitter
        self.rng = job.random("transfers", name, members[0])
        self.calls = dict.fromkeys(members, 0)
        self.open = {}

    def arrive(self, rank, start, elements):
        number = self.calls[rank]
        self.calls[rank] += 1
        call = self.open.get(number) or self.open.setdefault(number, Collective())
        call.starts[rank] = start
        if len(call.starts) == len(self.members):
            del self.open[number]
            transfer = NETWORK_LATENCY_NS + elements * ELEMENT_BYTES / NETWORK_BYTES_PER_NS
            transfer *= self.slowdown * self.rng.lognormvariate(0, 2 * self.jitter)
            end = max(call.starts.values()) + int(transfer)
            skew, draw = min(MAX_END_SKEW_NS, 1_000 + transfer / 30), self.rng.random
            call.ends = {member: end + int(skew * draw()) for member in self.members}
        return call


class Timeline:
    """One rank's history, keyed by step index; the untraced steps have negative ones."""

    def __init__(self):
        # Rows of (op, begin, call, returned, end, GPU start, GPU end or the Collective).
        self.rows = {}
        self.host_span = {}
        self.gpu_end = {}


class Engine:
    def __init__(self, job, program_of, keep_rows):
        self.job, self.program_of, self.keep_rows = job, program_of, keep_rows
        self.timelines = [Timeline() for _ in range(job.ranks)]
        self.communicators = {}
        self.ready = deque()
        # Reading a table from a random place is much faster than a draw for each operator.
        rng = job.random("noise")
        self.noise = [1 + rng.gauss(0, job.jitter) for _ in range(NOISE_SAMPLES)]

    def run(self):
        self.ready.extend(self.run_rank(rank) for rank in range(self.job.ranks))
        finished = 0
        while self.ready:
            rank = self.ready.popleft()
            awaited = next(rank, None)
            if awaited:
                awaited.waiting.append(rank)
            else:
                finished += 1
        if finished < self.job.ranks:
            raise RuntimeError(f"deadlock in {self.job}")
        return self.timelines

    def communicator(self, rank, kind, peer):
        job = self.job
        members = job.group_of(kind, rank)
        slow = job.slow_group is None or job.group_of(*job.slow_group) == members
        if peer:
            members = tuple(sorted((rank, rank + peer * job.stage_width)))
        if members not in self.communicators:
            slowdown = job.slow_network if slow else 1
            self.communicators[members] = Communicator(job, members, slowdown, kind)
        return self.communicators[members]

    def run_rank(self, rank):
        job, timeline, keep_rows = self.job, self.timelines[rank], self.keep_rows
        rng = job.random("rank", rank)
        gpu_speed, host_speed = rng.uniform(0.995, 1.005), rng.uniform(0.995, 1.005)
        now = rng.randrange(200_000)
        compute = 0  # when the compute stream has done all that it was given
        routes, latest, issued = {}, {}, {}
        in_flight = deque()
        healthy = self.program_of(rank, None)
        depth = max(4, job.queue_steps * sum(op.kind in (KERNEL, COPY, COMM) for op in healthy))

        def end_of(call):
            if call.ends is None:
                yield call
            return call.ends[rank]

        for step in range(-UNTRACED_STEPS, job.steps):
            ops = self.program_of(rank, step)
            at = rng.randrange(NOISE_SAMPLES // 2)
            noise = cycle(self.noise[at : at + min(2 * len(ops), NOISE_SAMPLES // 2)])
            rows = timeline.rows[step] = []
            step_begin = now
            for op, host_noise, gpu_noise in zip(ops, noise, noise):
                kind, pace = op.kind, host_speed * host_noise
                begin = now + int(op.gap_ns * pace)
                call = begin + int((op.stall_ns + 0.8 * op.host_ns) * pace)
                returned, start, end = call + int(op.launch_ns * pace), None, None

                if kind == WAIT:
                    compute = max(compute, (yield from end_of(issued[op.after])))
                elif kind == KERNEL or kind == COMM or kind == COPY:
                    if len(in_flight) >= depth:
                        freed = in_flight.popleft()
                        if type(freed) is Collective:
                            freed = yield from end_of(freed)
                        if freed > returned:
                            returned = freed
                    start = returned + LAUNCH_LATENCY_NS
                    if start < compute + KERNEL_GAP_NS:
                        start = compute + KERNEL_GAP_NS
                    if kind == COMM:
                        route = (op.group, op.peer)
                        if route not in routes:
                            routes[route] = self.communicator(rank, *route)
                        # NCCL runs a communicator's calls in order, whatever their streams.
                        for earlier in (latest.get(route), issued.get(op.after)):
                            if earlier:
                                start = max(start, (yield from end_of(earlier)) + KERNEL_GAP_NS)
                        end = routes[route].arrive(rank, start, op.elements)
                        latest[route] = issued[op] = end
                        if end.ends:
                            self.ready.extend(end.waiting)
                    else:
                        compute = end = start + 1_000 + int(op.gpu_ns * gpu_speed * gpu_noise)
                        if kind == KERNEL:
                            timeline.gpu_end[step] = end
                    in_flight.append(end)

                now = (end + 5_000 if op.blocking else returned) + int(0.2 * op.host_ns * pace)
                if keep_rows:
                    rows.append((op, begin, call, returned, now, start, end))
            timeline.host_span[step] = (step_begin, now + 10_000)
            now += 30_000

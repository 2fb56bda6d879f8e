"""Runs the ranks' programs against each other in integer nanoseconds.

Streams only ever wait for work that was launched earlier, so a rank's times can be worked out in
program order. Each rank is a generator that yields when it needs the end of a collective that
some member has not reached yet. Yielding takes no simulated time: the host still runs ahead.
"""

from collections import deque
from itertools import cycle

from .noise import all_steps, slowness, transfer_slowness
from .programs import COMM, COPY, ELEMENT_BYTES, KERNEL, LOAD, NETWORK_BYTES_PER_NS, PAUSE, WAIT

LAUNCH_LATENCY_NS = 4_000
KERNEL_GAP_NS = 1_200
NETWORK_LATENCY_NS = 15_000
MAX_END_SKEW_NS = 30_000
NOISE_SAMPLES = 4_096


class Collective:
    __slots__ = ("starts", "ends", "waiting", "transfers")

    def __init__(self, transfers):
        self.starts, self.ends, self.waiting, self.transfers = {}, None, [], transfers


class Communicator:
    """A group, or a pair within one. Its members' n-th calls meet."""

    def __init__(self, job, members, slowdown, name, is_pair):
        self.job, self.members, self.slowdown = job, members, slowdown
        self.slowness = transfer_slowness(job, members)
        self.waits = not (is_pair and "pipeline_bubble" in job.put_right)
        self.rng = job.random("transfers", name, members[0])
        self.calls = dict.fromkeys(members, 0)
        self.open = {}

    def arrive(self, rank, step, start, elements):
        number = self.calls[rank]
        self.calls[rank] += 1
        if number not in self.open:
            self.open[number] = Collective(self.transfers(step, elements))
        call = self.open[number]
        call.starts[rank] = start
        if len(call.starts) == len(self.members):
            del self.open[number]
            last = max(call.starts.values())
            call.ends = {member: last + ns for member, ns in call.transfers.items()}
        if not self.waits:
            call = Collective(call.transfers)
            call.ends = {rank: start + call.transfers[rank]}
        return call

    def transfers(self, step, elements):
        """How long each member takes, once all have arrived."""
        job = self.job
        if "exposed_transfer" in job.put_right:
            return dict.fromkeys(self.members, 0)
        transfer = NETWORK_LATENCY_NS + elements * ELEMENT_BYTES / NETWORK_BYTES_PER_NS
        transfer *= self.slowdown * self.rng.lognormvariate(0, 2 * job.jitter)
        transfer *= self.slowness[step] * (job.link(self.members, step) if job.link else 1)
        skew, draw = min(MAX_END_SKEW_NS, 1_000 + transfer / 30), self.rng.random
        return {member: int(transfer) + int(skew * draw()) for member in self.members}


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
        jitter = 0 if "jitter" in job.put_right else job.jitter
        self.noise = [1 + rng.gauss(0, jitter) for _ in range(NOISE_SAMPLES)]
        self.free = {LOAD} if "input" in job.put_right else set()  # take none of the host's time
        if "launch" in job.put_right:
            self.free |= {KERNEL, COPY, COMM, WAIT, PAUSE}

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
            self.communicators[members] = Communicator(job, members, slowdown, kind, bool(peer))
        return self.communicators[members]

    def with_noise(self, ops, at):
        """Each operator, with the factors on its host's time and its GPU's."""
        noise = cycle(self.noise[at : at + min(2 * len(ops), NOISE_SAMPLES // 2)])
        factors = (1, 1)
        for op in ops:
            # An added operator shares the draws before it, so that later ones keep theirs. Quiet
            # jobs are exempt, as tests know their seeds.
            if not (op.added and self.job.noise):
                factors = (next(noise), next(noise))
            yield op, factors

    def run_rank(self, rank):
        job, timeline, keep_rows = self.job, self.timelines[rank], self.keep_rows
        rng = job.random("rank", rank)
        own_gpu, own_host = rng.uniform(0.995, 1.005), rng.uniform(0.995, 1.005)
        if "jitter" in job.put_right:
            own_gpu = own_host = 1
        gpu_slowness, host_slowness = slowness(job, rank, "gpu"), slowness(job, rank, "host")
        free = self.free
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

        for step in all_steps(job):
            ops = self.program_of(rank, step)
            at = rng.randrange(NOISE_SAMPLES // 2)
            gpu_speed, host_speed = own_gpu * gpu_slowness[step], own_host * host_slowness[step]
            rows = timeline.rows[step] = []
            step_begin = now
            for op, (host_noise, gpu_noise) in self.with_noise(ops, at):
                kind = op.kind
                pace = 0 if kind in free else host_speed * host_noise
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
                        end = routes[route].arrive(rank, step, start, op.elements)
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
            now += 0 if "launch" in job.put_right else 30_000

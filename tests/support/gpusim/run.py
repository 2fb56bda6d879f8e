"""Sizes a job's delays by trial, runs it, and holds the truth about the result."""

from collections import Counter
from pathlib import Path

from . import damage, kineto
from .engine import Engine
from .faults import delayed, kernel_at, warming_up, with_fault, with_pause
from .job import Fault
from .noise import UNTRACED_STEPS, host_pauses
from .programs import read_loss, step_program

SIZE_TOLERANCE = 0.03
MAX_TRIALS = 30


class SizingError(RuntimeError):
    """No delay was found that costs what a fault's size says."""


class Run:
    def __init__(self, job, timelines):
        self.job, self.timelines = job, timelines
        self.first_step_number = job.first_step_number
        if job.first_step_number is None:
            self.first_step_number = job.random("first step").choice([3, 5, 10, 101, 2500])
        spans = timelines[0].host_span
        self.middle_ns = (spans[0][0] + spans[job.steps - 1][1]) // 2

    def step_ns(self, steps=None):
        """The mean time between the ends of steps on the GPUs, over the steady ones of `steps`."""
        chosen = [step for step in self.job.steady_steps if steps is None or step in steps]
        ends = [timeline.gpu_end for timeline in self.timelines]
        total = sum(end[step] - end[step - 1] for end in ends for step in chosen)
        return total // (len(chosen) * len(ends))

    def true_offset(self, rank, reference=0):
        """How far the rank's clock is ahead of the reference's, in the middle of the job."""
        own, other = (damage.clock(self, each) for each in (rank, reference))
        return own[0] - other[0] + round(self.middle_ns * (own[1] - other[1]))

    def matchable(self, ranks):
        """How many collectives are in the traces of all their members among `ranks`, two at least.

        Only `windows`, `ragged` and `lost_calls` are allowed for.
        """
        seen = Counter(
            call for rank in ranks for call, lost in damage.collectives(self, rank) if not lost
        )
        return sum(1 < count == len(call.starts.keys() & ranks) for call, count in seen.items())

    def write(self, folder, ranks=None):
        kineto.write(self, folder, ranks or range(self.job.ranks))
        return Path(folder)


def simulate(job):
    delays = []
    if job.faults or job.rotating:
        healthy_ns = execute(job, []).step_ns()
        for faults in [[fault] for fault in job.faults] + ([rotation(job)] if job.rotating else []):
            extra_ns = calibrate(job, faults, healthy_ns)
            delays += [(fault, extra_ns) for fault in faults]
    return execute(job, delays, keep_rows=True)


def rotation(job):
    """One small fault for each step; every rank has its turn before any has another."""
    rng, order = job.random("rotation"), []
    loads = job.rotating_cause in ("input", "memcpy")
    ranks = range(job.stage_width if loads else job.ranks)
    while len(order) < job.steps + UNTRACED_STEPS:
        turn = rng.sample(ranks, len(ranks))
        order += turn[::-1] if order[-1:] == turn[:1] else turn
    steps = [*range(job.steps), *range(-UNTRACED_STEPS, 0)]
    return [
        Fault(rank, job.rotating_cause, job.rotating, steps=[step])
        for step, rank in zip(steps, order)
    ]


def calibrate(job, faults, healthy_ns):
    """The extra work that costs what the faults' size says, once run-ahead and bubbles hide some.

    Trials run the job itself: what a launch queue hides depends on the steps that are hit.
    """
    steady = job.steady_steps
    hit = sum(any(fault.acts_in(step) for fault in faults) for step in steady)
    target = faults[0].size * healthy_ns
    if not hit or not target:
        return target
    extra, enough, too_little = target, None, (0, 0)
    for _ in range(MAX_TRIALS):
        step_ns = execute(job, [(fault, extra) for fault in faults]).step_ns()
        cost = (step_ns - healthy_ns) * len(steady) / hit
        if 0 <= cost - target <= SIZE_TOLERANCE * target or abs(cost - target) < 0.002 * target:
            return extra
        # Cost is flat while the delay is hidden and then linear, so aim along the rising part.
        known = enough
        if cost > target:
            enough = (extra, cost)
        else:
            too_little = (extra, cost)
        slope = (cost - known[1]) / (extra - known[0]) if known else 1
        missing = (1 + SIZE_TOLERANCE / 2) * target - cost
        if not enough and cost < target / 2:
            extra = 2 * extra + healthy_ns
        else:
            extra += missing / max(slope, 0.05)
            if enough and not too_little[0] < extra < enough[0]:
                extra = (too_little[0] + enough[0]) / 2
    raise SizingError(f"cannot size {faults[0]} in {job}")


def execute(job, delays, keep_rows=False):
    programs = [step_program(job, stage) for stage in range(job.stages)]
    loss = read_loss()
    pauses = [host_pauses(job, rank) for rank in range(job.ranks)]
    delays_of, changed = {}, {}
    for fault, extra_ns in delays:
        delays_of.setdefault(fault.rank, []).append((fault, extra_ns))

    def program_of(rank, step):
        ops = programs[job.stage_of(rank)]
        if step is None:
            return ops
        syncs = bool(job.sync) and (step + 1) % job.sync == 0
        ops = [*ops, loss] if syncs else ops
        acting = [delay for delay in delays_of.get(rank, ()) if delay[0].acts_in(step)]
        # Only the garbage collector changes a program differently from step to step.
        varies = any(fault.variant == "gc" for fault, _ in acting)
        key = (rank, syncs, step if varies else None, *map(id, acting))
        if key not in changed:
            for fault, extra_ns in acting:
                ops = with_fault(job, ops, fault, step, extra_ns)
            changed[key] = ops
        ops = delayed(changed[key], job.delay(rank, step)) if job.delay else changed[key]
        ops = job.edit(ops, rank, step) if job.edit else ops
        if step in pauses[rank]:
            share, pause_ns = pauses[rank][step]
            ops = with_pause(ops, kernel_at(ops, share), pause_ns)
        return warming_up(job, ops, rank) if job.warm_up and step == 0 else ops

    return Run(job, Engine(job, program_of, keep_rows).run())

"""For each kind of finding, the ways to give a job that trouble, and the job with it put right.

A function takes a generator, a healthy job and a form, and returns None if they do not go together.
Lengths of time are drawn as shares of the step's kernel time.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache

from .cases import leaves_healthy_peers, log_uniform
from .faults import depends_on_batch, kernel_at, repeat_kernels, scaled, with_pause
from .job import VARIANTS, Fault, Job
from .noise import all_steps
from .programs import COLLECTION, KERNEL, LOAD, step_program

CAUSE_OF = {variant: cause for cause, variants in VARIANTS.items() for variant in variants}
MIN_PAUSES = 3


@dataclass
class Trouble:
    job: Job
    fixed: Job
    answers: Sequence[Collection[int]] = ((),)  # each a right value of the finding's `ranks`
    steps: Collection[int] | None = None  # in which it acts; None is every step
    detail: str = ""


def inherent(job, kind, **more):
    return Trouble(job, replace(job, put_right=[kind]), **more)


def duration_ns(rng, job, low, high):
    return log_uniform(rng, low, high) * job.compute_ms * 1e6


def from_midway(rng, job):
    steady = job.steady_steps
    return range(steady[round(len(steady) * rng.uniform(0.3, 0.6))], job.steps)


def sometimes_from_midway(rng, job):
    return from_midway(rng, job) if rng.random() < 0.25 else all_steps(job)


def since(steps):
    return f"from step {steps.start}" if steps.start > 0 else "throughout"


def pausing(job, pauses, span=""):
    """`pauses` maps (rank, step) to how far into the step, from 0 to 1, and to the ns."""

    def edit(ops, rank, step):
        if (rank, step) not in pauses:
            return ops
        share, pause_ns = pauses[rank, step]
        at = {0: 0, 1: len(ops)}[share] if share in (0, 1) else kernel_at(ops, share)
        return with_pause(ops, at, pause_ns, span)

    return replace(job, edit=edit)


def slow_rank(rng, job, form):
    cause = CAUSE_OF[form]
    if job.stage_width < 2:
        return None
    able = range(job.stage_width if cause in ("input", "memcpy") else job.ranks)
    ranks = rng.sample(able, 2)
    if rng.random() > 0.25 or not leaves_healthy_peers(job, *ranks):
        ranks.pop()
    steps, size = sometimes_from_midway(rng, job), log_uniform(rng, 0.1, 1)
    faults = [Fault(rank, cause, size, form, steps if steps.start > 0 else None) for rank in ranks]
    return Trouble(replace(job, faults=faults), job, [ranks], steps, since(steps))


def stall(rng, job, form):
    steady = job.steady_steps
    # A pause at the edge of the window may be felt outside it.
    inner, most = steady[1:-1], len(steady) // 3
    if form == "once":
        steps, pause_ns = [rng.choice(inner[1:])], duration_ns(rng, job, 5, 30)
    elif most < MIN_PAUSES:
        return None
    elif form == "periodic":
        period = rng.randint(3, most)
        steps, pause_ns = inner[rng.randrange(period) :: period], duration_ns(rng, job, 0.5, 6)
    else:
        steps = sorted(rng.sample(inner, rng.randint(MIN_PAUSES, most)))
        pause_ns = duration_ns(rng, job, 0.5, 6)
    if form != "once" and not MIN_PAUSES <= len(steps) <= most:
        return None
    ranks = {rng.choice([0, rng.randrange(job.ranks)])}
    if job.ranks >= 4 and rng.random() < 0.25:
        ranks.add(rng.randrange(job.ranks))
    span = rng.choice(["", "", "save_checkpoint", "checkpoint", "evaluate", "log_metrics"])
    share = rng.choice([0, 1, 1, rng.random()])
    pauses = {(r, s): (share, pause_ns * rng.uniform(0.8, 1.2)) for r in ranks for s in steps}
    detail = f"in steps {list(steps)}, under {span or 'no span'}"
    return Trouble(pausing(job, pauses, span), job, [ranks], steps, detail)


def gc(rng, job, form):
    period = max(3, round(job.ranks / log_uniform(rng, 0.3, 2)))
    phases = [rng.randrange(period) for _ in range(job.ranks)]
    pause_ns, pauses = duration_ns(rng, job, 0.3, 2.5), {}
    for rank in range(job.ranks):
        for step in all_steps(job):
            if (step if form == "periodic" else rng.randrange(period)) % period == phases[rank]:
                pauses[rank, step] = (rng.random(), pause_ns * rng.uniform(0.8, 1.2))
    seen = [(rank, step) for rank, step in pauses if step in job.steady_steps]
    # Collections of only a few ranks are a stall, and those in one step cause no skew.
    if len({rank for rank, _ in seen}) < min(job.ranks, 4) or len(set(phases)) < 2:
        return None
    steps, detail = {step for _, step in seen}, f"every {period} steps"
    return Trouble(pausing(job, pauses, COLLECTION), job, steps=steps, detail=detail)


def jitter(rng, job, form):
    at_once = 1 if form == "one_at_a_time" else job.ranks // 4
    if form != "one_at_a_time" and at_once < 2:
        return None
    pause_ns, turns, pauses = duration_ns(rng, job, 0.2, 1.5), [], {}
    share = rng.choice([0, None])
    for step in all_steps(job):
        for _ in range(at_once):
            turns = turns or rng.sample(range(job.ranks), job.ranks)
            where = rng.random() if share is None else share
            pauses[turns.pop(), step] = (where, pause_ns * rng.uniform(0.7, 1.3))
    return Trouble(pausing(job, pauses), replace(job, put_right=["jitter"]))


def imbalance(rng, job, form):
    """The ranks of one replica of the model share a batch, and so its size."""
    job = replace(job, experts=form == "experts")
    if job.data_parallel < 2 or (job.experts and job.layout not in ("ddp", "tp")):
        return None
    spread = rng.uniform(0.15, 0.6)
    square = rng.uniform(0.2, 0.7) if form == "quadratic" else 0

    @cache
    def sizes(step, layer):
        draws = job.random("sizes", step, layer)
        drawn = [draws.lognormvariate(0, spread) for _ in range(job.data_parallel)]
        # Routing moves tokens between experts, but makes none.
        scale = statistics.fmean(drawn) if job.experts else math.exp(spread**2 / 2)
        return [size / scale for size in drawn]

    def cost(size):
        return (1 - square) * size + square * size**2

    @cache
    def mean_cost(step, layer):
        return statistics.fmean(map(cost, sizes(step, layer)))

    def edit(ops, rank, step, even=False):
        work, new = [op for op in ops if depends_on_batch(op)], {}
        for index, op in enumerate(work):
            # A layer has two kernels each way, and the backward pass starts at the last layer.
            layer = min(index, len(work) - 1 - index) // 2 if job.experts else 0
            size = sizes(step, layer)[rank % job.stage_width // job.tensor_parallel]
            new[op] = scaled(op, size, [], ["grid", "rows"])
            new[op].gpu_ns *= mean_cost(step, layer) if even else cost(size)
        return [new.get(op, op) for op in ops]

    evened = replace(job, edit=lambda *place: edit(*place, even=True))
    return Trouble(replace(job, edit=edit), evened, detail=f"sizes spread by {spread:.0%}")


def pipeline_stage(rng, job, form):
    stage, extra = rng.choice([job.stages - 1, rng.randrange(job.stages)]), rng.uniform(0.3, 1.5)

    @cache
    def grown(op, share):
        if not share or not depends_on_batch(op):
            return [op]
        if form == "more_kernels":
            return repeat_kernels([op], share * op.gpu_ns)
        return [scaled(op, 1 + share, ["gpu_ns"], ["grid", "rows"])]

    def with_shares(shares):
        def edit(ops, rank, step):
            return [each for op in ops for each in grown(op, shares[job.stage_of(rank)])]

        return replace(job, edit=edit)

    uneven = with_shares([extra * (each == stage) for each in range(job.stages)])
    ranks = range(stage * job.stage_width, (stage + 1) * job.stage_width)
    detail = f"stage {stage} has {extra:.0%} more"
    return Trouble(uneven, with_shares([extra / job.stages] * job.stages), [ranks], detail=detail)


def pipeline_bubble(rng, job, form):
    job = replace(job, schedule=form, microbatches=rng.randint(job.stages, 2 * job.stages))
    return inherent(job, "pipeline_bubble")


def slow_input(rng, job, form):
    steps = from_midway(rng, job) if form == "midway" else all_steps(job)
    load_ns, spread = duration_ns(rng, job, 0.2, 3), 0.5 if form == "varying" else 0
    loads = {}
    for step in steps:
        common = load_ns * rng.lognormvariate(0, spread)
        for rank in range(job.ranks):
            loads[rank, step] = common * rng.lognormvariate(0, spread / 5)

    def edit(ops, rank, step):
        if step not in steps:
            return ops
        return [replace(op, host_ns=loads[rank, step]) if op.kind == LOAD else op for op in ops]

    return inherent(replace(job, edit=edit), "input", steps=steps, detail=since(steps))


def launch(rng, job, form):
    if form == "host_bound":
        job = replace(job, host_share=rng.uniform(1.1, 3))
    elif form == "syncs":
        job = replace(job, host_share=rng.uniform(0.3, 0.9), sync_kernels=rng.randint(1, 3))
    elif job.ranks > 8:  # the traces would be large
        return None
    else:
        job = replace(job, kernel_parts=rng.randint(4, 8), steps=min(job.steps, 20))
        count = sum(op.kind == KERNEL for op in step_program(job, 0))
        kernel_us, host_us = rng.uniform(3, 10), rng.uniform(8, 25)
        job = replace(job, compute_ms=count * kernel_us / 1000, host_share=host_us / kernel_us)
    return inherent(job, "launch")


def exposed_transfer(rng, job, form):
    if job.layout != form:
        return None
    return inherent(replace(job, transfer_share=log_uniform(rng, 0.3, 2.5)), "exposed_transfer")


def links(job):
    """The groups and pairs that carry data, in lists of those that are alike."""
    kinds = ["shard", "replica"] if job.layout == "fsdp" else ["tp", "dp"]
    alike = {
        kind: sorted({tuple(job.group_of(kind, rank)) for rank in range(job.ranks)})
        for kind in kinds
        if len(job.group_of(kind, 0)) > 1
    }
    if job.stages > 1:
        senders = range(job.ranks - job.stage_width)
        alike["pair"] = [(rank, rank + job.stage_width) for rank in senders]
    return alike


def slow_link(rng, job, form):
    alike, answers = links(job), []
    if form == "host":
        first = rng.randrange(0, job.ranks, job.ranks_per_host)
        answers.append(set(range(job.ranks)[first : first + job.ranks_per_host]))
        slow = {link for likes in alike.values() for link in likes if answers[0] & set(link)}
    else:
        kinds = [kind for kind in alike if (kind == "pair") == (form == "pair")]
        if not kinds:
            return None
        slow = {rng.choice(alike[rng.choice(kinds)])}
    # Only its likes show how fast a link should be.
    if any(2 * len(slow & set(likes)) > len(likes) for likes in alike.values()):
        return None
    answers.append({rank for link in slow for rank in link})
    steps, factor = sometimes_from_midway(rng, job), log_uniform(rng, 2.5, 12)

    def link(members, step):
        return factor if step in steps and tuple(members) in slow else 1

    detail = f"{factor:.1f} times slower {since(steps)}"
    return Trouble(replace(job, link=link), job, answers, steps, detail)


def slowdown(rng, job, form):
    steps, factor = from_midway(rng, job), log_uniform(rng, 1.15, 2.6)
    times = ["gpu_ns"]
    if form == "hosts":
        times, factor = ["gap_ns", "host_ns", "launch_ns"], factor / min(1, job.host_share)

    @cache
    def slower(op):
        return scaled(op, factor, times) if op.kind == KERNEL else op

    def edit(ops, rank, step):
        return [slower(op) for op in ops] if step in steps else ops

    detail = f"{factor:.1f} times slower {since(steps)}"
    return Trouble(replace(job, edit=edit), job, steps=steps, detail=detail)


# For each kind, its function and its forms.
TROUBLES = {
    "slow_rank": (slow_rank, tuple(CAUSE_OF)),
    "stall": (stall, ("periodic", "irregular", "once")),
    "imbalance": (imbalance, ("linear", "quadratic", "experts")),
    "gc": (gc, ("random", "periodic")),
    "pipeline_stage": (pipeline_stage, ("more_kernels", "larger")),
    "pipeline_bubble": (pipeline_bubble, ("1f1b", "gpipe")),
    "input": (slow_input, ("steady", "varying", "midway")),
    "launch": (launch, ("host_bound", "tiny_kernels", "syncs")),
    "exposed_transfer": (exposed_transfer, ("ddp", "tp", "fsdp", "pipeline")),
    "slow_link": (slow_link, ("group", "pair", "host")),
    "slowdown": (slowdown, ("kernels", "hosts")),
    "jitter": (jitter, ("one_at_a_time", "several_at_a_time")),
}

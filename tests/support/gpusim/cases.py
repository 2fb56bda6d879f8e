"""Random jobs, spread over layouts, sizes, trace formats, damage and faults."""

import math
import random
from dataclasses import replace

from .job import VARIANTS, Fault, Job

RANK_WEIGHTS = {2: 12, 3: 3, 4: 22, 6: 5, 8: 23, 12: 4, 16: 14, 24: 2, 32: 7, 64: 4, 128: 2, 256: 2}
LAYOUT_WEIGHTS = {"ddp": 35, "tp": 20, "fsdp": 20, "pipeline": 25}
KIND_WEIGHTS = {"fault": 70, "healthy": 14, "rotating": 8, "slow_network": 8}
MIN_SIZE = 0.05
MIN_LATE_STEPS = 8
MIN_OCCURRENCES = 4


def random_job(seed):
    rng = random.Random(f"case {seed}")
    job = healthy_job(rng, seed)
    kind = weighted(rng, KIND_WEIGHTS)
    if kind == "fault":
        return replace(job, faults=random_faults(rng, job))
    if kind == "rotating":
        causes = ["host", "host", "compute"] + (["input"] if job.stages == 1 else [])
        return replace(job, rotating=log_uniform(rng, 0.1, 1), rotating_cause=rng.choice(causes))
    if kind == "slow_network":
        return replace(job, slow_network=rng.uniform(3, 8), slow_group=random_slow_group(rng, job))
    return job


def weighted(rng, weights):
    return rng.choices(list(weights), list(weights.values()))[0]


def log_uniform(rng, low, high):
    return low * (high / low) ** rng.random()


def healthy_job(rng, seed, rank_weights=RANK_WEIGHTS, layout_weights=LAYOUT_WEIGHTS):
    ranks = weighted(rng, rank_weights)
    layout = weighted(rng, layout_weights)
    sync = rng.choice([1, 1, 1, 0, 0, rng.randint(2, 5)])
    wrong_clocks = rng.random() < 0.7
    job = Job(
        layout=layout,
        ranks=ranks,
        steps=rng.randint(6, 30 if ranks <= 16 else 16 if ranks <= 64 else 8),
        ranks_per_host=rng.choice([2, 4, 8]),
        seed=seed,
        layers=rng.randint(5, 10) if layout == "ddp" and ranks <= 32 else rng.randint(4, 6),
        buckets=rng.randint(2, 6),
        broadcast_buffers=layout == "ddp" and rng.random() < 0.4,
        compute_ms=log_uniform(rng, 20, 100),
        host_share=rng.uniform(0.1, 0.7) if rng.random() < 0.7 else rng.uniform(0.7, 1.4),
        transfer_share=log_uniform(rng, 0.04, 0.35),
        loader_share=log_uniform(rng, 0.002, 0.01 if layout == "pipeline" else 0.04),
        copy_share=log_uniform(rng, 0.002, 0.008),
        sync=sync,
        blocking_copy=sync == 1 and rng.random() < 0.3,
        queue_steps=log_uniform(rng, 0.5, 3),
        jitter=rng.uniform(0.005, 0.03),
        warm_up=rng.random() < 0.3,
        step_marks=rng.random() >= 0.15,
        shapes=rng.random() < 0.75,
        clock_offset_s=rng.choice([0.002, 0.5, 12]) if wrong_clocks else 0,
        clock_drift_ppm=rng.choice([0, 10, 50]) if wrong_clocks else 0,
        ragged=rng.random() < 0.3,
        early_kernels=True,
        lost_records=rng.randint(1, 3) * max(1, ranks // 32) if rng.random() < 0.4 else 0,
        shuffled=rng.random() < 0.25,
        **random_parallelism(rng, layout, ranks),
    )
    eras = {"new": 5, "named": 3}
    if job.stages == 1 and job.replicas == 1 and job.tensor_parallel in (1, ranks):
        eras.update({"old": 3, "2021": 1.5})
    return replace(job, era=weighted(rng, eras))


def random_parallelism(rng, layout, ranks):
    def divisor(of, choices):
        return rng.choice([choice for choice in choices if of % choice == 0])

    if layout == "tp":
        return {"tensor_parallel": divisor(ranks, [2, 3, 4, 8] + [ranks] * (ranks <= 8))}
    if layout == "fsdp":
        return {"replicas": divisor(ranks, [1, 1, 1] + [n for n in (2, 4) if n < ranks])}
    if layout == "pipeline":
        stages = divisor(ranks, [2, 3, 4])
        return {
            "stages": stages,
            "tensor_parallel": divisor(ranks // stages, [1, 1, 2, 4]),
            "microbatches": rng.randint(4, 8 if ranks <= 32 else 4),
            "schedule": rng.choice(["1f1b", "gpipe"]),
            "fused_p2p": rng.random() < 0.5,
            "async_sends": rng.random() < 0.3,
            "norm_group": rng.choice(["pp", "world"]),
        }
    return {}


def random_slow_group(rng, job):
    """One group that has siblings, or None for the whole network."""
    kinds = ["shard", "replica"] if job.layout == "fsdp" else ["tp", "dp", "pp"]
    kinds = [kind for kind in kinds if 1 < len(job.group_of(kind, 0)) < job.ranks]
    return (rng.choice(kinds), rng.randrange(job.ranks)) if kinds and rng.random() < 0.6 else None


def random_faults(rng, job):
    faults = []
    for _ in range(2 if job.ranks >= 4 and rng.random() < 0.25 else 1):
        cause = rng.choice(list(VARIANTS))
        ranks = range(job.stage_width if cause in ("input", "memcpy") else job.ranks)
        if faults:
            ranks = [rank for rank in ranks if leaves_healthy_peers(job, faults[0].rank, rank)]
        if ranks:
            steps, least = random_timing(rng, job)
            size = log_uniform(rng, least, 1)
            faults.append(Fault(rng.choice(ranks), cause, size, rng.choice(VARIANTS[cause]), steps))
    return faults


def leaves_healthy_peers(job, first, second):
    """Whether two culprits are at most half of the ranks of any stage."""
    in_one_stage = 2 if job.stage_of(first) == job.stage_of(second) else 1
    return first != second and 2 * in_one_stage <= job.stage_width


def random_timing(rng, job):
    """The steps in which a fault acts, and the least size that it may have."""
    steady, draw = job.steady_steps, rng.random()
    latest_onset = steady.stop - max(MIN_LATE_STEPS, math.ceil(job.steps / 3))
    if draw < 0.18 and latest_onset >= steady.start + 3:
        return range(rng.randint(steady.start + 3, latest_onset), job.steps), MIN_SIZE
    if draw > 0.82 and len(steady) >= 2 * MIN_OCCURRENCES:
        period = rng.randint(2, min(5, len(steady) // MIN_OCCURRENCES))
        steps = range(rng.randrange(period), job.steps, period)
        return steps, MIN_SIZE * len(steady) / sum(step in steady for step in steps)
    return None, MIN_SIZE

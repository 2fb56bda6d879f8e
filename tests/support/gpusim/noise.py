"""The noise of a real cluster: speeds that wander and drift, and hosts that now and then pause.

Every series has a generator of its own, so no change to a job shifts another draw.
"""

import math
from dataclasses import dataclass

UNTRACED_STEPS = 3  # first, so that the window opens on a job in its stride
PAUSE_SHAPE = 1.5  # of the Pareto law: lengths have a mean but no variance
SHORTEST_PAUSE, LONGEST_PAUSE = 0.02, 1  # as shares of a step's kernel time


@dataclass(frozen=True)
class Noise:
    deviation: float = 0.03  # of a rank's GPU time in a step, and apart from that of its host's
    correlation: float = 0.5  # between one step and the next
    freedom: float = 4  # the degrees of freedom of Student's t; the fewer, the heavier the tails
    transfer_deviation: float = 0.05  # of a group's transfers in a step
    pause_chance: float = 0.01  # for each rank in each step
    drift: float = 0  # how much slower all ranks are at the end than at the start
    rank_drift: float = 0  # each rank adds up to this, either way


def random_noise(rng):
    return Noise(
        deviation=rng.uniform(0.005, 0.05),
        correlation=rng.uniform(0, 0.8),
        freedom=rng.uniform(3, 8),
        transfer_deviation=rng.uniform(0.01, 0.1),
        pause_chance=rng.uniform(0, 0.02),
        drift=rng.uniform(-0.03, 0.03),
        rank_drift=rng.uniform(0, 0.01),
    )


def all_steps(job):
    return range(-UNTRACED_STEPS, job.steps)


def student(rng, freedom):
    """Student's t, scaled to a variance of 1."""
    return rng.gauss(0, 1) * math.sqrt((freedom - 2) / rng.gammavariate(freedom / 2, 2))


def wander(job, deviation, *purpose):
    """A factor for each step, whose logarithm is a stationary AR(1) series."""
    noise, rng, factors = job.noise, job.random("wander", *purpose), {}
    level = student(rng, noise.freedom)
    for step in all_steps(job):
        fresh = student(rng, noise.freedom) * math.sqrt(1 - noise.correlation**2)
        level = noise.correlation * level + fresh
        factors[step] = math.exp(deviation * level)
    return factors


def slowness(job, rank, part):
    """For each step, the factor on the times of the rank's "gpu" or "host"."""
    noise, factors = job.noise, dict.fromkeys(all_steps(job), 1)
    if not noise:
        return factors
    drift = noise.drift
    if "jitter" not in job.put_right:
        factors = wander(job, noise.deviation, part, rank)
        drift += noise.rank_drift * job.random("drift", part, rank).uniform(-1, 1)
    return {step: own * (1 + drift * (step / job.steps - 0.5)) for step, own in factors.items()}


def transfer_slowness(job, members):
    if not job.noise:
        return dict.fromkeys(all_steps(job), 1)
    return wander(job, job.noise.transfer_deviation, "transfers", members)


def host_pauses(job, rank):
    """For the steps in which the host pauses: how far into the step, from 0 to 1, and the ns."""
    if not job.noise or "jitter" in job.put_right:
        return {}
    rng, pauses = job.random("host pauses", rank), {}
    for step in all_steps(job):
        if rng.random() < job.noise.pause_chance:
            share = min(LONGEST_PAUSE, SHORTEST_PAUSE * rng.paretovariate(PAUSE_SHAPE))
            pauses[step] = (rng.random(), share * job.compute_ms * 1e6)
    return pauses

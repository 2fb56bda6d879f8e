"""A small job with round figures, for tests of reading, matching and clocks."""

import random

from .job import Job

MS = 10**6
PLAIN = {
    "layers": 4,
    "buckets": 4,
    # Buckets of one size are harder to tell apart.
    "bucket_elements": (300_000, 6_000_000, 6_000_000, 6_000_000),
    "compute_ms": 54,
    "transfer_share": 0.06,
    "jitter": 0.02,
    "first_step_number": 5,
    "host_names": False,
    "sparse": True,
    "shuffled": True,
}


def plain_job(ranks=4, steps=10, tensor_parallel=1, **changes):
    """Steps are numbered from 5 and take 57 ms. Each has 4 data-parallel allreduces, and with
    tensor parallelism 8 more."""
    return Job("ddp", ranks, steps, tensor_parallel=tensor_parallel, **PLAIN | changes)


def slow(*ranks, by=10 * MS):
    """A `delay` of these ranks in every step."""
    return lambda rank, step: by * (rank in ranks)


def random_plain_job(seed):
    """Returns a job with damage whose effect is known exactly, the ranks that have a file, and the
    culprits."""
    pick = random.Random(seed)
    ranks, tensor_parallel = pick.choice([(2, 1), (3, 1), (4, 1), (8, 1), (4, 2), (8, 2), (8, 4)])
    steps = pick.choice([6, 10, 24])
    extra = int(pick.uniform(4, 50) * MS)
    kind = pick.choice(["one", "one", "two", "healthy", "rotating"])
    count = {"one": 1, "two": 2 if ranks == 8 and tensor_parallel == 1 else 1}.get(kind, 0)
    culprits = sorted(pick.sample(range(ranks), count))

    def delay(rank, step):
        return extra * (rank in culprits or (kind == "rotating" and rank == step % ranks))

    job = plain_job(ranks, steps, tensor_parallel, delay=delay, seed=seed, lost_calls=set())
    job.era = pick.choice(["new", "named", "sized", "old"])
    job.step_marks = pick.random() < 0.8
    for rank in range(ranks):
        job.clocks[rank] = (pick.randint(-12000, 12000) * MS, pick.uniform(-25, 25))
        if pick.random() < 0.2:
            job.windows[rank] = range(pick.randint(0, 1), steps - pick.randint(0, 1))
        if pick.random() < 0.3:
            job.lost_calls.add((rank, pick.randrange(steps * 4)))
    present = list(range(ranks))
    if ranks > 2 and pick.random() < 0.3:
        present.remove(pick.choice([*culprits, pick.randrange(ranks)]))
    return job, present, culprits

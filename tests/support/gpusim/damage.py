"""What goes wrong between a job and its trace files."""

from .programs import COMM

# Text that only the records of each kind hold.
LOSABLE = ('"block":[128', '"block":[512', 'LaunchKernel"')


def clock(run, rank):
    """The offset in ns and the rate of the clock on this rank's host."""
    job = run.job
    if rank in job.clocks:
        offset_ns, ppm = job.clocks[rank]
        return offset_ns - round(run.middle_ns * ppm / 1e6), 1 + ppm / 1e6
    rng = job.random("clock", rank // job.ranks_per_host)
    offset_ns = int(rng.uniform(-1e9, 1e9) * job.clock_offset_s)
    return offset_ns, 1 + rng.uniform(-1e-6, 1e-6) * job.clock_drift_ppm


def window(job, rank):
    """The step indices that this rank traces."""
    if rank in job.windows:
        return job.windows[rank]
    if not job.ragged:
        return range(job.steps)
    rng = job.random("window", rank)
    surely = rank == job.random("window").randrange(job.ranks)
    return range(int(surely or rng.random() < 0.3), job.steps - int(rng.random() < 0.3))


def collectives(run, rank):
    """Yields each collective of the rank's window, and whether all its records are lost."""
    rows, steps = run.timelines[rank].rows, window(run.job, rank)
    calls = [(s, row[-1]) for s in range(run.job.steps) for row in rows[s] if row[0].kind == COMM]
    for index, (step, collective) in enumerate(calls):
        if step in steps:
            yield collective, (rank, index) in run.job.lost_calls


def lose_and_shuffle(job, rank, events):
    rng = job.random("losses")
    losses = [(rng.randrange(job.ranks), rng.choice(LOSABLE)) for _ in range(job.lost_records)]
    rng = job.random("damage", rank)
    for loser, text in losses:
        if loser == rank:
            del events[rng.choice([index for index, event in enumerate(events) if text in event])]
    if job.shuffled:
        rng.shuffle(events)

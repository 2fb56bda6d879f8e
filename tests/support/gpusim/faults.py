"""How each fault, and the warm-up, changes the program of a step."""

from dataclasses import replace

from .job import VARIANTS
from .programs import COLLECTION, HOST_TO_DEVICE, KERNEL, LOAD, PAUSE, Op


def with_fault(job, ops, fault, step, extra_ns):
    """The program with extra_ns more to do. How much of that the job feels is up to the engine."""
    variant = fault.variant or VARIANTS[fault.cause][0]
    if variant == "loader":
        return stretch(ops, extra_ns, lambda op: op.kind == LOAD, ["host_ns"])
    if variant == "slow_copies":
        return stretch(ops, extra_ns, lambda op: op.kernel == HOST_TO_DEVICE, ["gpu_ns"])
    if variant == "slow_kernels":
        return stretch(ops, extra_ns, lambda op: op.kind == KERNEL, ["gpu_ns"])
    if variant == "larger":
        return stretch(ops, extra_ns, depends_on_batch, ["gpu_ns"], ["grid", "rows"])
    if variant == "more_kernels":
        return repeat_kernels(ops, extra_ns)
    if variant == "slow_host":
        times = ["gap_ns", "host_ns", "launch_ns"]
        return stretch(ops, extra_ns, lambda op: op.kind != LOAD, times)

    # The collector strikes anywhere; other pauses come from one line of the script.
    where = job.random("pause", fault.rank, step if variant == "gc" else None).random()
    places = [index for index, op in enumerate(ops) if op.kind == KERNEL]
    if variant == "inside":
        at = places[int(where * len(places))]
        return [*ops[:at], replace(ops[at], stall_ns=extra_ns), *ops[at + 1 :]]
    # A pause after the last kernel delays the next step, which matters if only some steps are hit.
    places = [0, *places, len(ops)] if fault.steps is None else [0, *places]
    at = places[int(where * len(places))]
    return with_pause(ops, at, extra_ns, COLLECTION if variant == "gc" else "")


def with_pause(ops, at, extra_ns, span=""):
    phase = ops[at].phase if at < len(ops) else ""
    return [*ops[:at], Op(PAUSE, span, phase, stall_ns=extra_ns, added=True), *ops[at:]]


def kernel_at(ops, share):
    """The index of the kernel that comes so far into the healthy step, from 0 to 1."""
    places = [index for index, op in enumerate(ops) if op.kind == KERNEL and not op.added]
    return places[int(share * len(places))]


def delayed(ops, extra_ns):
    return [Op(PAUSE, stall_ns=extra_ns, added=True), *ops] if extra_ns else ops


def warming_up(job, ops, rank):
    """Allocations and autotuning stall the first kernel, by a different time on each rank."""
    steps = job.random("warm-up").uniform(1, 4) * job.random("warm-up", rank).uniform(0.8, 1.2)
    first = next(op for op in ops if op.kind == KERNEL)
    stalled = replace(first, stall_ns=first.stall_ns + steps * job.compute_ms * 1e6)
    return [stalled if op is first else op for op in ops]


def depends_on_batch(op):
    return op.kind == KERNEL and op.phase != "optimizer"


def scaled(op, factor, times, sizes=()):
    changes = {field: getattr(op, field) * factor for field in times}
    changes.update({field: max(1, round(getattr(op, field) * factor)) for field in sizes})
    return replace(op, **changes)


def stretch(ops, extra_ns, affected, times, sizes=()):
    total_ns = sum(getattr(op, field) for op in ops if affected(op) for field in times)
    new = {op: scaled(op, 1 + extra_ns / total_ns, times, sizes) for op in ops if affected(op)}
    for op in new.values():
        op.after = new.get(op.after, op.after)
    return [new.get(op, op) for op in ops]


def repeat_kernels(ops, extra_ns):
    """Runs kernels again, in turn; the last repeat is a smaller one that makes up the rest."""
    repeats = {op: [] for op in ops if depends_on_batch(op)}
    while extra_ns > 0:
        for op, copies in repeats.items():
            if extra_ns > 0:
                part = min(1, extra_ns / op.gpu_ns)
                copies.append(scaled(op, part, ["gpu_ns", "gap_ns", "host_ns"], ["grid", "rows"]))
                copies[-1].added = True
                extra_ns -= op.gpu_ns
    return [each for op in ops for each in (op, *repeats.get(op, ()))]

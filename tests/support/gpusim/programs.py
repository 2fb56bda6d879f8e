"""The operators that a rank's host runs in one step, for each layout."""

from __future__ import annotations

from dataclasses import dataclass, replace

KERNEL, COPY, COMM, WAIT, LOAD, PAUSE = "kernel", "copy", "comm", "wait", "load", "pause"
NETWORK_BYTES_PER_NS = 40
PCIE_BYTES_PER_NS = 20
ELEMENT_BYTES = 4
LOADER = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"
COLLECTION = "Python GC"
HOST_TO_DEVICE = "Memcpy HtoD (Pinned -> Device)"

# Operator, kernel, and their weight in the step's kernel time.
FORWARD = (
    ("aten::addmm", "ampere_sgemm_128x64_tn", 3),
    ("aten::gelu", "void at::native::vectorized_elementwise_kernel<4, GeluFunctor>(int)", 1),
)
BACKWARD = (
    ("aten::gelu_backward", "void at::native::elementwise_kernel<128, 2, GeluBackward>(int)", 1.5),
    ("aten::mm", "ampere_sgemm_128x128_nt", 6),
)
OPTIMIZER = (
    ("aten::_foreach_mul_", "void at::native::multi_tensor_apply_kernel<multiplies>()", 1),
    ("aten::_foreach_addcdiv_", "void at::native::multi_tensor_apply_kernel<divides>()", 2),
)


@dataclass(eq=False)
class Op:
    kind: str
    name: str = ""
    phase: str = ""  # "forward", "backward", "optimizer" or none
    gap_ns: float = 5_000  # Python's time before the operator
    host_ns: float = 40_000  # the operator's own time, less its launch call
    launch_ns: float = 7_000
    stall_ns: float = 0  # a pause inside the operator, before it launches
    kernel: str = ""
    gpu_ns: float = 0
    grid: int = 0
    rows: int = 0
    elements: int = 0
    blocking: bool = False  # the host waits for this copy
    group: str = ""
    stream: str = ""  # tells apart the streams of one communicator
    peer: int = 0  # the stage to exchange with, relative to this one
    parts: tuple = ()  # the sends and receives of a point-to-point kernel
    after: Op | None = None  # the collective that must end before this stream goes on
    added: bool = False  # by a fault


def step_program(job, stage):
    """One step without its loss.item(), which not every step has."""
    rng = job.random("model")  # the same on every stage, since stages are equal
    ops = load_batch(job) if stage == 0 else []
    if job.layout == "pipeline":
        ops += pipeline_passes(job, rng, stage)
    elif job.layout == "fsdp":
        ops += sharded_passes(job, rng)
    else:
        ops += replicated_passes(job, rng)
    ops += kernels(rng, OPTIMIZER, "optimizer")
    ops = [part for op in ops for part in in_parts(op, job.kernel_parts)]
    fit_to_budget(job, ops)
    return with_syncs(ops, job.sync_kernels) if job.sync_kernels else ops


def in_parts(op, count):
    if op.kind != KERNEL or count == 1:
        return [op]
    return [replace(op, grid=op.grid // count, rows=op.rows // count) for _ in range(count)]


def with_syncs(ops, every):
    before = [op for op in ops if op.kind == KERNEL][every - 1 :: every]
    syncs = {op: [replace(read_loss(), phase=op.phase)] for op in before}
    return [each for op in ops for each in (op, *syncs.get(op, ()))]


def read_loss():
    copy = "Memcpy DtoH (Device -> Pinned)"
    return Op(COPY, "aten::item", kernel=copy, gpu_ns=2_000, elements=1, blocking=True)


def load_batch(job):
    copy_ns = job.copy_share * job.compute_ms * 1e6
    elements = int(copy_ns * PCIE_BYTES_PER_NS / ELEMENT_BYTES)
    copy = Op(COPY, "aten::copy_", kernel=HOST_TO_DEVICE, gpu_ns=copy_ns, elements=elements)
    copy.blocking = job.blocking_copy
    return [Op(LOAD, LOADER, host_ns=job.loader_share * job.compute_ms * 1e6), copy]


def kernels(rng, table, phase):
    """Times are relative weights until fit_to_budget."""
    ops = []
    for name, kernel, weight in table:
        size = rng.randint(4, 12)
        op = Op(KERNEL, name, phase, kernel=kernel, grid=108 * size, rows=512 * size)
        op.gpu_ns, op.host_ns = weight * size, rng.uniform(1, 2)
        op.gap_ns = op.host_ns * rng.uniform(0.1, 0.6)
        ops.append(op)
    return ops


def fit_to_budget(job, ops):
    work = [op for op in ops if op.kind == KERNEL]
    gpu_scale = job.compute_ms * 1e6 / sum(op.gpu_ns for op in work)
    host_scale = job.host_share * job.compute_ms * 1e6 / sum(op.gap_ns + op.host_ns for op in work)
    for op in work:
        op.gpu_ns *= gpu_scale
        op.gap_ns *= host_scale
        op.host_ns *= host_scale


def message(job, share):
    """The elements of a message that takes this share of the step's transfer time."""
    transfer_ns = share * job.transfer_share * job.compute_ms * 1e6
    return max(1, int(transfer_ns * NETWORK_BYTES_PER_NS / ELEMENT_BYTES / 1024)) * 1024


def collective(name, group, elements, phase="", **more):
    return Op(COMM, name, phase, group=group, elements=elements, **more)


def wait(op):
    return Op(WAIT, phase=op.phase, gap_ns=2_000, host_ns=4_000, launch_ns=1_500, after=op)


def blocking(op):
    return [op, wait(op)]


def tensor_allreduce(job, share, phase):
    if job.tensor_parallel == 1:
        return []
    return blocking(collective("allreduce", "tp", message(job, share), phase))


def expert_exchange(job, phase):
    if not job.experts:
        return []
    return blocking(collective("all_to_all", "dp", message(job, 0.1 / job.layers), phase))


def replicated_passes(job, rng):
    """DDP, tensor parallelism, or both."""
    ops, buckets = [], []
    if job.broadcast_buffers and job.data_parallel > 1:
        ops += blocking(collective("broadcast", "dp", 53_248))
    for _ in range(job.layers):
        ops += kernels(rng, FORWARD, "forward") + tensor_allreduce(job, 0.5 / job.layers, "forward")
        ops += expert_exchange(job, "forward")
    bucket_ends = {job.layers - 1}
    bucket_ends.update(rng.sample(range(job.layers - 1), min(job.buckets, job.layers) - 1))
    for layer in range(job.layers):
        ops += kernels(rng, BACKWARD, "backward")
        ops += tensor_allreduce(job, 0.5 / job.layers, "backward")
        ops += expert_exchange(job, "backward")
        if layer in bucket_ends and job.data_parallel > 1:
            elements = message(job, rng.uniform(0.3, 1.7) / len(bucket_ends))
            if job.bucket_elements:
                elements = job.bucket_elements[len(buckets)]
            buckets.append(collective("allreduce", "dp", elements, "backward"))
            ops.append(buckets[-1])
    return ops + [wait(bucket) for bucket in buckets]


def sharded_passes(job, rng):
    """FSDP: each layer's parameters are gathered while the layer before it computes."""
    sizes = [message(job, rng.uniform(0.7, 1.3) / (3 * job.layers)) for _ in range(job.layers)]
    visits = [("forward", FORWARD, size) for size in sizes]
    visits += [("backward", BACKWARD, size) for size in reversed(sizes)]

    def gather(size, phase):
        return collective("_allgather_base", "shard", size, phase, stream="gather")

    ops = [gather(sizes[0], "forward")]
    gathering, reducing = ops[0], None
    for index, (phase, table, size) in enumerate(visits):
        ops.append(replace(wait(gathering), phase=phase))
        if index + 1 < len(visits):
            gathering = gather(visits[index + 1][2], phase)
            ops.append(gathering)
        ops += kernels(rng, table, phase)
        if phase == "backward":
            reducing = collective("_reduce_scatter_base", "shard", size, phase, stream="scatter")
            ops.append(reducing)
            if job.replicas > 1:
                shard = size * job.replicas // job.ranks
                reducing = collective("allreduce", "replica", shard, phase, after=reducing)
                ops.append(reducing)
    return ops + [wait(reducing)]


def pipeline_passes(job, rng, stage):
    """GPipe or 1F1B, in Megatron's order."""
    count, share = job.microbatches, 0.25 / job.microbatches
    passes = {
        "forward": kernels(rng, FORWARD, "forward"),
        "backward": kernels(rng, BACKWARD, "backward"),
    }
    ops, sending = [], []

    def compute(phase):
        ops.extend([replace(op) for op in passes[phase]] + tensor_allreduce(job, share, phase))

    def exchange(peer, *parts):
        if not 0 <= stage + peer < job.stages:
            return
        # Single calls rendezvous in order, so the later stage receives before it sends.
        for batch in [parts] if job.fused_p2p else [(part,) for part in parts[::peer]]:
            name = "coalesced" if job.fused_p2p else batch[0]
            op = collective(name, "pp", message(job, share), peer=peer, parts=batch)
            op.stream = "" if job.fused_p2p else f"pair{peer}"
            ops.append(op)
            (sending if job.async_sends and name == "send" else ops).append(wait(op))

    ahead = count if job.schedule == "gpipe" else job.stages - stage - 1
    for _ in range(ahead):
        exchange(-1, "recv")
        compute("forward")
        exchange(1, "send")
    if ahead < count:
        exchange(-1, "recv")
    for remaining in reversed(range(count - ahead)):
        compute("forward")
        exchange(1, "send", "recv")
        compute("backward")
        exchange(-1, *(("send", "recv") if remaining else ("send",)))
    for _ in range(ahead):
        exchange(1, "recv")
        compute("backward")
        exchange(-1, "send")
    ops += sending
    if job.data_parallel > 1:
        ops += blocking(collective("allreduce", "dp", message(job, 0.5)))
    return ops + blocking(collective("allreduce", job.norm_group, 1))

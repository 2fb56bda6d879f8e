"""Small exports of Nsight Systems, row by row."""

from gpusim.nsight import BYTES, COMMUNICATOR, MARK, START_END, Export, global_id
from harness import MS, US

ALLREDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<(unsigned long)4096>)"


def add_loop(export, pid, device, is_late=False, steps=12, start=0, graphs=False, first_id=0):
    """A step computes for 5 ms, or 9 if late, and ends with an allreduce after 10."""
    thread = global_id(pid, pid)
    for step in range(steps):
        at, number = start + step * 10 * MS, first_id + 2 * step
        ready = at + (9 if is_late else 5) * MS
        export.call(at + US, at + 5 * US, thread, number + 1, "cudaLaunchKernel_v7000")
        if graphs:
            place = (device, 7, number + 1, global_id(pid))
            export.add("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", at + 9 * US, at + 9 * MS, *place, 1)
            ready = at + 9 * MS
        else:
            export.kernel(at + 9 * US, ready, device, 7, number + 1, pid, "gemm")
        export.call(at + 10 * US, at + 15 * US, thread, number + 2, "cuLaunchKernelEx")
        export.kernel(ready, at + 9_900 * US, device, 20, number + 2, pid, ALLREDUCE)
    return export


def loops(pids, late=None, host="node", environment=None, **options):
    """The processes are on GPUs 0, 1 and so on."""
    export = Export(host, environment)
    for device, pid in enumerate(pids):
        add_loop(export, pid, device, pid == late, **options)
    return export


def odd_export():
    """One rank with every kind of range, in the awkward forms."""
    export, thread = add_loop(Export("node"), 5, 0, steps=3), global_id(5, 5)
    export.add("PROCESSES", global_id(5), 5, 'py"thon')
    export.range(-MS, None, thread, "never ends")
    export.range(MS, None, thread, "a mark", MARK)
    export.range(MS, 5 * MS, thread, "first", START_END)
    export.range(2 * MS, 6 * MS, thread, "second", START_END)
    export.range(0, None, thread, "NCCL", 75)
    operator = "aten::mm, seq = 3, op_id = 9, sizes = [[2, 3], []], input_op_ids = [(0,-1), (7,0)]"
    export.range(500, 7 * US, thread, operator)
    export.range(7 * MS, 8 * MS, thread, b'say "hi" \\ \x1b[31m\xff')
    export.nccl(9 * US, 16 * US, thread, "ncclAllReduce", {COMMUNICATOR: 2**64 - 1, BYTES: 64})
    return export


def mpi_job(ranks=4, steps=12, late=1):
    """The late rank reaches each allreduce 4 ms after the rest. Pids fall as ranks rise."""
    export = Export("node")
    for rank in range(ranks):
        thread, world = global_id(90 - rank, 1), 1000 + rank
        export.add("MPI_RANKS", thread, rank)
        export.add("MPI_COMMUNICATORS", rank, world, 0, rank, ranks, None, None)
        for step in range(1, steps + 1):
            start, end = step * 10 * MS - (5 - 4 * (rank == late)) * MS, step * 10 * MS
            name = export.string("MPI_Allreduce")
            export.add("MPI_COLLECTIVES_EVENTS", start, end, thread, name, world, 64)
            if rank < 2:
                name = export.string("MPI_Recv" if rank else "MPI_Send")
                export.add(
                    "MPI_P2P_EVENTS", end + US, end + 9 * US, thread, name, world, 1 - rank, 8
                )
    return export

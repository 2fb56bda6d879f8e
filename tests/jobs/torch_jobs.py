"""Small PyTorch jobs for the tests: torch_jobs.py NAME."""

import ctypes
import datetime
import functools
import gc
import io
import os
import signal
import sys
import time
import warnings

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def train(model, steps, optimizers=None, **loader_options):
    optimizers = optimizers or [torch.optim.SGD(model.parameters(), lr=0.1)]
    for (batch,) in DataLoader(TensorDataset(torch.ones(steps, 4)), **loader_options):
        model(batch).sum().backward()
        for optimizer in optimizers:
            optimizer.step()


def ddp():
    dist.init_process_group("gloo")
    return nn.parallel.DistributedDataParallel(nn.Linear(4, 4))


def every_collective():
    dist.init_process_group("gloo")
    rank, size = dist.get_rank(), dist.get_world_size()
    own, parts = torch.ones(6), [torch.zeros(6) for _ in range(size)]
    dist.all_reduce(own)
    assert own[0] == size
    dist.broadcast(own, 1)
    dist.reduce(own, 2)
    dist.all_gather(parts, own)
    dist.gather(own, parts if rank == 0 else None, 0)
    dist.scatter(own, parts if rank == 0 else None, 0)
    dist.all_to_all_single(torch.zeros(6), own)
    dist.barrier()
    for members in ([0, 1], [1, 2], [1, 2]):
        group = dist.new_group(members)
        if rank in members:
            dist.all_reduce(torch.ones(2), group=group)
    dist.barrier()


def workers():
    model = ddp()
    for method in ("fork", "spawn"):
        train(model, 3, num_workers=2, multiprocessing_context=method)
    gc.collect()
    saved = io.BytesIO()
    torch.save(model.module, saved)
    assert b"ddptrace" not in saved.getvalue()


def alone():
    model = nn.Linear(4, 4)
    train(model, 5, [torch.optim.SGD([parameter], lr=0.1) for parameter in model.parameters()])


def together():
    train(ddp(), 6)


def compiled():
    model = ddp()
    graphs = []
    warnings.filterwarnings("error", message=".*(ddptrace|ctypes|_FuncPtr).*")

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    train(torch.compile(model, backend=backend), 4)
    whole = torch.compile(lambda x: model.module(x).relu().sum(), backend=backend, fullgraph=True)
    whole(torch.ones(4)).backward()
    print("graphs", [len(graph.graph.nodes) for graph in graphs])


def restarts():
    """Fails in its first life, and trains for longer in its second."""
    first_life = os.environ["TORCHELASTIC_RESTART_COUNT"] == "0"
    # torchrun's own store keeps the first life's addresses, which the second may trip over.
    place = {"rank": int(os.environ["RANK"]), "world_size": 2}
    dist.init_process_group("gloo", f"file://{sys.argv[2]}-{first_life}", **place)
    train(nn.parallel.DistributedDataParallel(nn.Linear(4, 4)), 3 if first_life else 5)
    dist.barrier()
    if first_life:
        time.sleep(1)
        sys.exit(3)


def spawned_rank(rank):
    os.environ.setdefault("RANK", str(rank))
    os.environ.setdefault("WORLD_SIZE", "2")
    train(ddp(), 4)
    dist.barrier()


def spawns():
    torch.multiprocessing.start_processes(spawned_rank, (), 2, start_method="fork")
    alone()


def signalled_in_gc():
    """The signal comes due while the collector runs, with no Python code in between."""
    alone()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(43))

    class Garbage:
        __del__ = staticmethod(functools.partial(ctypes.PyDLL(None).kill, os.getpid(), 15))

    cycle = Garbage()
    cycle.itself = cycle
    del cycle
    gc.collect()
    time.sleep(1)


def times_out():
    dist.init_process_group("gloo")
    impatient = dist.new_group(timeout=datetime.timedelta(seconds=5))
    if dist.get_rank() == 0:
        try:
            dist.all_reduce(torch.ones(1), group=impatient)
        except RuntimeError:
            print("caught")
    dist.barrier()


def stuck_in_loader():
    def collate(samples):
        if dist.get_rank() == 1 and next(batches) == 5:
            print("stuck", flush=True)
            signal.pause()
        return torch.utils.data.default_collate(samples)

    batches = iter(range(10))
    train(ddp(), 10, collate_fn=collate)


def late_for_timeout():
    dist.init_process_group("gloo")
    impatient = dist.new_group(timeout=datetime.timedelta(seconds=5))
    if dist.get_rank() == 1:
        signal.pause()
    dist.all_reduce(torch.ones(1), group=impatient)


def profiled():
    model = ddp()
    schedule = torch.profiler.schedule(wait=1, warmup=1, active=6)
    handler = torch.profiler.tensorboard_trace_handler(sys.argv[2], f"worker{dist.get_rank()}")
    with torch.profiler.profile(schedule=schedule, on_trace_ready=handler) as profiler:
        for _ in range(8):
            with torch.profiler.record_function('a "quoted" label'):
                time.sleep(0.2 * dist.get_rank())
            train(model, 1)
            profiler.step()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    if dist.is_initialized():
        time.sleep(0.1)  # PyTorch can deadlock if a gloo thread is still tidying up.
        dist.destroy_process_group()

"""Plays each kind of finding as a PyTorch job of its own: KIND has the fault, KIND-fixed does not.

Importing PyTorch takes longer than a job, so it is imported once and each job's ranks are forked.
A job leaves its traces in FOLDER/JOB, with its mean step by its own clock in step_ns.txt.
"""

import argparse
import contextlib
import gc
import io
import multiprocessing
import multiprocessing.connection
import os
import random
import sys
import time
from collections import deque
from pathlib import Path

import torch
import torch._dynamo  # which each rank's optimizer would import
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader

ROWS, WIDTH = 1024, 256
WARM_UP = 2  # steps that the report does not judge
RIG_FLOPS, RIG_ELEMENTS_A_SECOND = 100e9, 25e9

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("way", choices=("recorded", "profiled", "rig"))
parser.add_argument("folder", type=Path, help="also the folder that `ddptrace record` is given")
parser.add_argument("jobs", nargs="+")
parser.add_argument("--times", type=int, default=1, help="makes most faults so many times worse")
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()
on_gpu = args.way == "rig"
device = "cuda" if on_gpu else "cpu"
KINDS = {}


def kind(name, ranks, steps):
    """Registers a generator that yields after each step. Only two ranks get real work on the CPU,
    so that two cores are enough."""
    return lambda play: KINDS.setdefault(name, (play, ranks, steps))


def sleeping_kernel(inputs, seconds):
    time.sleep(seconds)
    return inputs


# As the kernel of an operator that no job here needs, the time shows as an operator's in a trace.
kernels = torch.library.Library("aten", "IMPL")
kernels.impl("hardshrink", sleeping_kernel, "CPU")


def keep_busy(seconds):
    if on_gpu:
        rows = round(seconds * RIG_FLOPS / (2 * WIDTH * WIDTH))
        torch.empty(rows, WIDTH, device=device) @ torch.empty(WIDTH, WIDTH, device=device)
    else:
        torch.hardshrink(torch.empty(WIDTH), seconds)


class Offloaded(torch.autograd.Function):
    """Work that takes its time, a third of it forward, and needs no core."""

    @staticmethod
    def forward(context, inputs, seconds):
        context.seconds = seconds
        keep_busy(seconds / 3)
        return inputs.view_as(inputs)

    @staticmethod
    def backward(context, gradient):
        keep_busy(context.seconds * 2 / 3)
        return gradient, None


class Layer(nn.Module):
    def __init__(self, seconds):
        super().__init__()
        self.seconds = seconds
        self.bias = nn.Parameter(torch.zeros(WIDTH))

    def forward(self, inputs):
        return Offloaded.apply(inputs + self.bias, self.seconds)


class Trainer:
    """DDP, of dense layers unless it is given others."""

    def __init__(self, *layers):
        self.layers = layers or [nn.Linear(WIDTH, WIDTH) for _ in range(4)]
        self.model = nn.parallel.DistributedDataParallel(nn.Sequential(*self.layers).to(device))
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=1e-4)

    def step(self, batch):
        self.optimizer.zero_grad()
        self.model(batch).sum().div(batch.numel()).backward()
        self.optimizer.step()


def batches(rows, delay=0):
    """A loader with a batch of each number of rows."""
    data = torch.rand(max(rows), WIDTH) if not on_gpu else torch.empty(max(rows), WIDTH).cuda()

    def load(sizes):
        if delay:
            time.sleep(delay)
        return data[: sizes[0]]

    return DataLoader(rows, collate_fn=load)


def turns(steps, choices):
    """Each choice equally often, in a random order that is the same on all ranks."""
    order = [choices[step % len(choices)] for step in range(steps - WARM_UP)]
    random.shuffle(order)
    return [None] * WARM_UP + order


@kind("slow_rank", ranks=2, steps=22)
def slow_rank(rank, steps, faulty):
    trainer = Trainer()
    for batch in batches([ROWS * (4 * args.times if faulty and rank == 1 else 1)] * steps):
        yield trainer.step(batch)


@kind("stall", ranks=2, steps=34)
def stall(rank, steps, faulty):
    trainer = Trainer()
    for step, batch in enumerate(batches([ROWS] * steps)):
        if faulty and rank == 0 and step % 8 == 5:
            torch.save(trainer.model.state_dict(), io.BytesIO())
            time.sleep(0.4 * args.times)  # the upload
        yield trainer.step(batch)


@kind("rare_stall", ranks=2, steps=60)
def rare_stall(rank, steps, faulty):
    """Not in the first ten steps, which light detail samples."""
    trainer = Trainer(Layer(0.03))
    for step, batch in enumerate(batches([WIDTH] * steps)):
        if faulty and rank == 1 and step % 20 == 15:
            time.sleep(0.6)
        yield trainer.step(batch)


@kind("imbalance", ranks=2, steps=26)
def imbalance(rank, steps, faulty):
    trainer, rows = Trainer(), []
    for turn in turns(steps, (0, 1)):
        short = 2 * random.randrange(ROWS // 8, ROWS // 2)
        long = 2 * random.randrange(ROWS, 3 * ROWS) * args.times
        is_even = turn is None or not faulty
        rows.append((short + long) // 2 if is_even else long if turn == rank else short)
    for batch in batches(rows):
        yield trainer.step(batch)


@kind("gc", ranks=2, steps=26)
def collections(rank, steps, faulty):
    trainer = Trainer()
    trainer.heap = [[] for _ in range(500_000 * args.times)]
    gc.collect()  # The first one also copies the pages that the fork shared.
    for turn, batch in zip(turns(steps, (0, 1, None, None)), batches([ROWS] * steps)):
        if faulty and turn == rank:
            gc.collect()
        yield trainer.step(batch)


class Stage:
    def __init__(self, rank, seconds, layers=1):
        self.layers = layers
        self.rank, self.is_last = rank, rank + 1 == dist.get_world_size()
        self.layer = Layer(seconds).to(device)
        self.optimizer = torch.optim.SGD(self.layer.parameters(), lr=1e-4)
        self.in_flight = deque()

    def receive(self, source):
        tensor = torch.ones(16, WIDTH, device=device)
        if 0 <= source < dist.get_world_size():
            dist.recv(tensor, source)
        return tensor

    def forward(self, send):
        inputs = self.receive(self.rank - 1).requires_grad_()
        outputs = inputs
        for _ in range(self.layers):
            outputs = self.layer(outputs)
        self.in_flight.append((inputs, outputs))
        if not self.is_last:
            send(outputs.detach(), self.rank + 1)

    def backward(self, send):
        inputs, outputs = self.in_flight.popleft()
        outputs.backward(self.receive(self.rank + 1))
        if self.rank > 0:
            send(inputs.grad, self.rank - 1)

    def gpipe(self, steps, microbatches):
        for _ in range(steps):
            for one_pass in [self.forward] * microbatches + [self.backward] * microbatches:
                one_pass(dist.send)
            dist.all_reduce(self.layer.bias.grad.norm())
            yield self.optimizer.step()

    def never_draining(self, steps, microbatches):
        """PipeDream's schedule: one forward, one backward, straight through the ends of steps."""
        sends, total = [], steps * microbatches
        ahead = 2 * (dist.get_world_size() - 1 - self.rank)

        def send(tensor, peer):
            sends.append(dist.isend(tensor, peer))

        for index in range(-ahead, total):
            if index + ahead < total:
                self.forward(send)
            if index >= 0:
                self.backward(send)
                while index + 1 == total and sends:  # The profiler crashes if one outlives it.
                    sends.pop().wait()
                if (index + 1) % microbatches == 0:
                    yield self.optimizer.step()


@kind("pipeline_stage", ranks=3, steps=10)
def pipeline_stage(rank, steps, faulty):
    layers = (1, 4, 1)[rank] if faulty else 2
    yield from Stage(rank, 0.009, layers).gpipe(steps, microbatches=8)


@kind("pipeline_bubble", ranks=4, steps=12)
def pipeline_bubble(rank, steps, faulty):
    stage = Stage(rank, 0.036)
    yield from (stage.gpipe if faulty else stage.never_draining)(steps, microbatches=2)


@kind("input", ranks=2, steps=18)
def slow_loaders(rank, steps, faulty):
    trainer = Trainer()
    for batch in batches([ROWS] * steps, delay=0.08 * args.times * faulty):
        yield trainer.step(batch)


@kind("launch", ranks=2, steps=18)
def launch(rank, steps, faulty):
    def log_activations(_layer, _inputs, outputs):
        total = outputs.detach().sum()
        if faulty:
            total.item()
            sum(number * number for number in range(300_000 * args.times))

    trainer = Trainer()
    for layer in trainer.layers:
        layer.register_forward_hook(log_activations)
    for batch in batches([2 * ROWS] * steps):
        yield trainer.step(batch)


def payload(rig_seconds, gloo_bytes):
    if on_gpu:
        return torch.empty(
            round(rig_seconds * RIG_ELEMENTS_A_SECOND), dtype=torch.int8, device=device
        )
    return torch.zeros(gloo_bytes // 4)


@kind("exposed_transfer", ranks=2, steps=14)
def exposed_transfer(rank, steps, faulty):
    trainer, table = Trainer(Layer(0.12)), payload(0.06, 48 << 20)
    group = dist.new_group()
    for batch in batches([16] * steps):
        transfer = dist.all_reduce(table, group=group, async_op=True)
        if faulty:
            transfer.wait()
        trainer.step(batch)
        yield transfer.wait()


@kind("slow_link", ranks=4, steps=18)
def slow_link(rank, steps, faulty):
    """Ranks 2 and 3 talk over the interface lo:slow, or on the rig over rank 3's slow link."""
    trainer, activations = Trainer(Layer(0.045)), payload(0.004, 1 << 20)
    groups = [dist.new_group([0, 1])]
    if faulty:
        os.environ.update({"RIG_SLOW_LINK": "3"} if on_gpu else {"GLOO_SOCKET_IFNAME": "lo:slow"})
    groups.append(dist.new_group([2, 3]))
    for batch in batches([16] * steps):
        dist.all_reduce(activations, group=groups[rank // 2])
        yield trainer.step(batch)


@kind("slowdown", ranks=2, steps=34)
def slowdown(rank, steps, faulty):
    layer = Layer(0.03)
    trainer = Trainer(layer)
    for step, batch in enumerate(batches([16] * steps)):
        if faulty and step == 18:
            layer.seconds += 0.09 * args.times
        yield trainer.step(batch)


@kind("jitter", ranks=4, steps=26)
def jitter(rank, steps, faulty):
    trainer = Trainer(Layer(0.03))
    for turn, batch in zip(turns(steps, range(4)), batches([16] * steps)):
        delay = random.uniform(0.03, 0.09) * args.times
        time.sleep(delay * (faulty and turn == rank))
        yield trainer.step(batch)


def new_profiler(name, steps):
    options = {}
    if name == "gc":
        seeing_gc = torch.profiler._ExperimentalConfig(record_python_gc_info=True)
        options = {"with_stack": True, "experimental_config": seeing_gc}
    schedule = torch.profiler.schedule(wait=0, warmup=WARM_UP, active=steps - WARM_UP, repeat=1)
    return torch.profiler.profile(schedule=schedule, record_shapes=True, **options)


def run_rank(job, rank):
    name, folder = job.removesuffix("-fixed"), args.folder / job
    play, size, steps = KINDS[name]
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(size), RIG_FABRIC=f"{folder}.fabric")
    random.seed(args.seed)
    if on_gpu:
        torch.cuda.set_device(rank)
    backend = "nccl" if on_gpu else "gloo"
    dist.init_process_group(backend, f"file://{folder}.store", rank=rank, world_size=size)
    profiler, ends = args.way == "profiled" and new_profiler(name, steps), []
    with profiler or contextlib.nullcontext():
        for _ in play(rank, steps, faulty=job == name):
            if on_gpu:
                torch.cuda.synchronize()
            ends.append(time.monotonic_ns())
            if profiler:
                profiler.step()
    if profiler:
        profiler.export_chrome_trace(str(folder / f"rank{rank}.json"))
    if rank == size - 1:
        mean = (ends[-1] - ends[WARM_UP - 1]) // (steps - WARM_UP)
        (folder / "step_ns.txt").write_text(f"{mean}\n")
    if not on_gpu:
        dist.barrier()
        time.sleep(0.1)  # PyTorch can deadlock if a gloo thread is still tidying up.
    dist.destroy_process_group()


def run_job(job):
    folder, size = args.folder / job, KINDS[job.removesuffix("-fixed")][1]
    folder.mkdir(parents=True)
    forking = multiprocessing.get_context("fork")
    ranks = [forking.Process(target=run_rank, args=(job, r), daemon=True) for r in range(size)]
    for rank in ranks:
        rank.start()
    running = {rank.sentinel: rank for rank in ranks}
    while running:
        rank = running.pop(multiprocessing.connection.wait(running)[0])
        rank.join()
        if rank.exitcode:
            sys.exit(f"{job}: a rank ended with {rank.exitcode}")
    for path in args.folder.glob("*.ddpt"):
        path.rename(folder / path.name)


torch.set_num_threads(1)
gc.disable()  # so that no job has a collection but those that it asks for
for each_job in args.jobs:
    run_job(each_job)

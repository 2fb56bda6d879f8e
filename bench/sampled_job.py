"""sampled_job.py WORKERS THREADS SECONDS [BLOCK_SECONDS]: a PyTorch job with deep stacks.

It has one core, and leaves the others to the recorder and its workers, which start anew in each
epoch. It prints what the recorder's threads took, as JSON. With BLOCK_SECONDS it runs at full
speed, with the recorder stopped in one block of each pair, and prints the ratios of their steps.
"""

import json
import os
import random
import signal
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

LAYERS = 16  # each is three frames deep
PACED_STEP = 0.05
EPOCH_STEPS = 200

workers, threads, seconds = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
own_core, *other_cores = sorted(os.sched_getaffinity(0))
siblings = Path(f"/proc/{os.getppid()}/task/{os.getppid()}/children").read_text().split()
(recorder,) = (int(pid) for pid in siblings if int(pid) != os.getpid())


def step_aside(task: int) -> None:
    os.sched_setaffinity(task, other_cores or [own_core])


def batches(in_epoch: int) -> Iterator[Any]:
    rows = torch.utils.data.TensorDataset(torch.randn(1, 64).expand(16 * in_epoch, 64))
    loader = torch.utils.data.DataLoader(
        rows, 16, num_workers=workers, worker_init_fn=lambda _: step_aside(0)
    )
    while True:
        yield from loader


def learn(module: Any) -> None:
    optimizer.zero_grad()
    module(next(loader)[0]).square().mean().backward()
    optimizer.step()


def busy() -> dict[str, int]:
    times = {"stacks": 0, "all": 0}
    for task in Path(f"/proc/{recorder}/task").iterdir():
        ns = int((task / "schedstat").read_text().split()[0])
        times["all"] += ns
        times["stacks"] += ns * ((task / "comm").read_text() == "stacks\n")
    return times


def own_time() -> float:
    """It stands still while another process has the core, but not while this thread is blocked."""
    delay = int(Path("/proc/thread-self/schedstat").read_text().split()[1])
    return time.perf_counter() - delay / 1e9


def block(is_on: bool, length: float) -> float:
    os.kill(recorder, signal.SIGCONT if is_on else signal.SIGSTOP)
    end, start, steps = time.perf_counter() + length, own_time(), 0
    while time.perf_counter() < end:
        learn(layers)  # without gloo's threads, whose wait for a core would count
        steps += 1
    return (own_time() - start) / steps


def alternate(length: float) -> dict[str, Any]:
    ratios, start = [], time.time()
    try:
        for _ in range(int(seconds / length / 2)):
            times = {is_on: block(is_on, length) for is_on in random.sample([False, True], 2)}
            ratios.append(times[True] / times[False])
    finally:
        os.kill(recorder, signal.SIGCONT)
    return {"start": start, "end": time.time(), "ratios": ratios, "step": times[False]}


def keep_pace() -> dict[str, Any]:
    before, start = busy(), time.time()
    while time.time() - start < seconds:
        begun = time.time()
        while time.time() - begun < PACED_STEP / 2:
            model(torch.ones(16, 64))
        learn(model)
        time.sleep(max(0.0, begun + PACED_STEP - time.time()))
    end = time.time()
    shares = {name: (ns - before[name]) / 1e9 / (end - start) for name, ns in busy().items()}
    return {"start": start, "end": end, **shares}


torch.set_num_threads(1)
torch.distributed.init_process_group(
    "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
)
layers = torch.nn.Identity()
for _ in range(LAYERS):
    layers = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh(), layers)
model = torch.nn.parallel.DistributedDataParallel(layers)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
loader = batches(EPOCH_STEPS if workers <= 8 else 100 * EPOCH_STEPS)
for _ in range(threads):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
for _ in range(20):
    learn(model)
for task in Path(f"/proc/{recorder}/task").iterdir():
    step_aside(int(task.name))
os.sched_setaffinity(0, [own_core])
print(os.getpid(), flush=True)
print(json.dumps(alternate(float(sys.argv[4])) if sys.argv[4:] else keep_pace()), flush=True)

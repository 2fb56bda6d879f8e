"""alternate.py SCRIPT [ARGUMENT...]: runs a training script with the collector on and off by turns.

Separate runs on a shared machine differ by a tenth, which would hide a cost of a hundredth. So one
run is cut into blocks of steps. In an "off" block the Python hooks are taken out and the recorder
is stopped. The C hooks stay, and cost about a microsecond a step. Unrecorded, nothing changes
between blocks, which shows the method's own error. Prints a step's time in each pair of blocks, on
and off, and the recorder's CPU time for a step that is on.
"""

import gc
import os
import random
import runpy
import signal
import sys
import time
from pathlib import Path
from typing import Any

import torch

BLOCK = 10
WARM_UP_BLOCKS = 20

recorded = "DDPTRACE_CHANNEL" in os.environ
loader = torch.utils.data.dataloader
optimizers = sys.modules["torch.optim.optimizer"]
wrapped = [
    (owner, name, getattr(owner, name))
    for owner, name in (
        (loader._BaseDataLoaderIter, "__next__"),
        (torch.nn.parallel.DistributedDataParallel, "forward"),
        (torch.autograd, "backward"),
        (torch.nn.Module, "train"),
        (torch.autograd.profiler.record_function, "__enter__"),
        (torch.autograd.profiler.record_function, "__exit__"),
    )
]
tables = [optimizers._global_optimizer_pre_hooks, optimizers._global_optimizer_post_hooks]
optimizer_hooks = [dict(table) for table in tables]
gc_hooks = list(gc.callbacks)
siblings = Path(f"/proc/{os.getppid()}/task/{os.getppid()}/children").read_text().split()
recorders = [int(pid) for pid in siblings if recorded and int(pid) != os.getpid()]


def switch(on: bool) -> None:
    for owner, name, hook in wrapped:
        setattr(owner, name, hook if on or not recorded else hook.__wrapped__)
    for table, hooks in zip(tables, optimizer_hooks):
        table.clear()
        table.update(hooks if on else {})
    gc.callbacks[:] = gc_hooks if on else []
    for pid in recorders:
        os.kill(pid, signal.SIGCONT if on else signal.SIGSTOP)


order = random.Random(0)
loss = torch.nn.functional.cross_entropy
blocks: list[tuple[bool, int]] = []  # whether it is on, and its start
steps = 0


def loss_and_switch(*arguments: Any) -> Any:
    global steps
    if steps % BLOCK == 0:
        on = not blocks[-1][0] if len(blocks) % 2 else order.random() < 0.5
        blocks.append((on, time.perf_counter_ns()))
        switch(on)
    steps += 1
    return loss(*arguments)


torch.nn.functional.cross_entropy = loss_and_switch
sys.argv.pop(0)
try:
    runpy.run_path(sys.argv[0], run_name="__main__")
finally:
    switch(True)
for first in range(WARM_UP_BLOCKS, len(blocks) - 2, 2):
    lengths = {blocks[i][0]: (blocks[i + 1][1] - blocks[i][1]) // BLOCK for i in (first, first + 1)}
    print("pair", lengths[True], lengths[False])
threads = [thread for pid in recorders for thread in Path(f"/proc/{pid}/task").iterdir()]
busy = sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads)
print("recorder", busy // (steps // 2))

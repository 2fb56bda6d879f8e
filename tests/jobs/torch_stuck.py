"""torch_stuck.py FAULT: three ranks on gloo train for a few steps, and then rank 1 meets the fault.

Each fault is a function, so that a stack names it.
"""

import ctypes
import datetime
import os
import signal
import sys
import threading
import time

import torch
import torch.distributed as dist
from torch import nn

RANK = int(os.environ["RANK"])
FAULT = sys.argv[1]
ONE = torch.ones(1)
LOCK = threading.Lock()


def hold_lock():
    LOCK.acquire()
    threading.Event().wait()


def lock():
    if RANK == 1:
        threading.Thread(target=hold_lock, daemon=True).start()
        while not LOCK.locked():
            time.sleep(0.01)
        LOCK.acquire()


def timeout():
    group = dist.new_group(timeout=datetime.timedelta(seconds=3))
    if RANK == 1:
        threading.Event().wait()
    dist.all_reduce(ONE, group=group)


def lock_before_send():
    if RANK == 1:
        threading.Event().wait()
    if RANK == 2:
        dist.recv(ONE, 1)


def skipped_send():
    if RANK == 2:
        dist.recv(ONE, 1)


def crossed_receives():
    if RANK:
        dist.recv(ONE, 3 - RANK)
        dist.send(ONE, 3 - RANK)


def mismatch():
    if RANK == 1:
        dist.broadcast(ONE, 0)


def other_size():
    dist.all_reduce(torch.ones(8 if RANK == 1 else 4))


def leaves_early():
    if RANK == 1:
        sys.exit(0)


def exit_status():
    if RANK == 1:
        sys.exit(3)


def long_evaluation():
    model, until = nn.Sequential(nn.Linear(256, 256), nn.ReLU()).eval(), time.monotonic() + 12
    with torch.no_grad():
        while RANK == 1 and time.monotonic() < until:
            model(torch.ones(256, 256))


def polls():
    while RANK == 1 and not os.path.exists("/nonexistent"):
        time.sleep(0.001)


def skipped_group():
    if RANK != 1:
        dist.new_group([0, 1, 2])
    threading.Event().wait()


def never_initialises():
    if RANK == 1:
        threading.Event().wait()


def stopped():
    while RANK == 1:  # mpirun wakes its ranks before it ends them
        os.kill(os.getpid(), signal.SIGSTOP)


def all_asleep():
    threading.Event().wait()


def exception():
    if RANK == 1:
        raise ValueError("the loss is not finite")


def segfault():
    if RANK == 1:
        time.sleep(0.5)
        ctypes.string_at(0)


def killed():
    if RANK == 1:
        os.kill(os.getpid(), signal.SIGKILL)


class SlowDisk:
    """Takes 2 MB a second, or nothing at all."""

    def write(self, data):
        if FAULT == "stuck_checkpoint":
            threading.Event().wait()
        with open(os.devnull, "wb", buffering=0) as sink:
            for start in range(0, len(data), 200_000):
                sink.write(data[start : start + 200_000])
                time.sleep(0.1)

    def flush(self):
        pass


def long_checkpoint():
    if RANK == 1:
        torch.save(torch.zeros(6_000_000), SlowDisk())


stuck_checkpoint = long_checkpoint


def main():
    fault = globals()[FAULT]
    if fault is never_initialises:
        fault()
    dist.init_process_group("gloo")
    model = nn.Linear(4, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(8):
        if step == 5:
            fault()
        model(torch.ones(4)).sum().backward()
        dist.all_reduce(model.weight.grad)
        optimizer.step()
    dist.destroy_process_group()


main()

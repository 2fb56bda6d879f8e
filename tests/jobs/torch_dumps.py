"""torch_dumps.py BACKEND SCENARIO FOLDER: four ranks that leave Flight Recorder dumps and a log.

The ranks are forked, so that PyTorch is imported once. Each scenario is a function that all ranks
call in step 5. FOLDER gets pickle/ and json/.
"""

import datetime
import multiprocessing
import os
import sys
import threading
import time
from pathlib import Path

import torch
import torch._inductor  # or each rank would, while the watchdog waits for its stacks
import torch.distributed as dist

BACKEND, SCENARIO, FOLDER = sys.argv[1], sys.argv[2], Path(sys.argv[3])
RANKS, FAULTY_STEP = 4, 5
TIMEOUT = datetime.timedelta(seconds=3)
FORK = multiprocessing.get_context("fork")
ASLEEP = [FORK.Event() for _ in range(RANKS)]
c10d = torch._C._distributed_c10d


def take_dump(suffix):
    if BACKEND == "gloo":
        return getattr(c10d, "_dump_fr_trace" + suffix)()
    if hasattr(c10d, "ProcessGroupNCCL2"):
        return getattr(c10d, "_dump_fr_trace" + suffix)(backend="nccl2")
    return getattr(c10d, "_dump_nccl_trace" + suffix)()


class Rank:
    def __init__(self, rank):
        self.rank = rank
        self.device = torch.device("cuda", rank) if BACKEND == "nccl" else torch.device("cpu")
        eager = {}
        if BACKEND == "nccl":
            torch.cuda.set_device(self.device)
            eager = {"device_id": self.device}
        store = f"file://{FOLDER}/store"
        dist.init_process_group(BACKEND, store, rank=rank, world_size=RANKS, **eager)
        self.groups = [dist.group.WORLD]
        if SCENARIO == "subgroups":
            for members in ([0, 1], [2, 3], [0, 2], [1, 3]):
                group = dist.new_group(members)
                self.groups += [group] if rank in members else []

    def ones(self, count=1024):
        return torch.ones(count, device=self.device)

    def dump(self, pickle):
        (FOLDER / f"json/trace_{self.rank}.json").write_bytes(take_dump("_json"))
        if pickle:
            (FOLDER / f"pickle/trace_{self.rank}").write_bytes(take_dump(""))

    def shorten_timeouts(self):
        """Only now, so that a slow start does no harm."""
        for group in self.groups:
            dist.distributed_c10d._set_pg_timeout(TIMEOUT, group)

    def read_from_dead_disk(self):
        self.dump(pickle=BACKEND == "gloo")
        ASLEEP[self.rank].set()
        threading.Event().wait()

    def exchange_gradients(self):
        for group in self.groups[1:] or self.groups:
            dist.all_reduce(self.ones(), group=group)

    def pass_activations(self):
        if self.rank > 0:
            dist.recv(self.ones(256), self.rank - 1)
        if self.rank < RANKS - 1:
            dist.send(self.ones(256), self.rank + 1)
        around = [
            dist.P2POp(dist.isend, self.ones(64), (self.rank + 1) % RANKS),
            dist.P2POp(dist.irecv, self.ones(64), (self.rank - 1) % RANKS),
        ]
        for request in dist.batch_isend_irecv(around):
            request.wait()

    def absent(self):
        if self.rank == 2:
            self.read_from_dead_disk()

    wrapped = subgroups = absent

    def wrong_op(self):
        if self.rank == 2:
            dist.broadcast(self.ones(), 2)
        else:
            dist.all_reduce(self.ones())

    def wrong_size(self):
        dist.all_reduce(self.ones(512 if self.rank == 2 else 1024))

    def exception(self):
        if self.rank == 2:
            raise ValueError("the loss is not finite")

    def train(self):
        fault = getattr(self, SCENARIO, None)
        for _ in range(40 if SCENARIO == "wrapped" else 0):
            self.exchange_gradients()
        dist.broadcast(self.ones(), 0)
        for step in range(40 if SCENARIO == "slow" else 8):
            if fault and step == FAULTY_STEP:
                self.shorten_timeouts()
                fault()
            if SCENARIO == "sends":
                self.pass_activations()
            if SCENARIO == "slow":
                time.sleep(0.08 if self.rank == 2 else 0.02)
            self.exchange_gradients()
            if BACKEND == "nccl":
                if fault and step == FAULTY_STEP:
                    self.dump(pickle=False)  # the watchdog writes the pickle, but no JSON
                torch.cuda.synchronize()

    def run(self):
        try:
            self.train()
        except Exception:
            self.dump(pickle=BACKEND == "gloo")
            raise
        self.dump(pickle=True)
        dist.destroy_process_group()


def run_rank(rank):
    try:
        Rank(rank).run()
    except Exception:
        sys.excepthook(*sys.exc_info())  # PyTorch's, which prefixes each line with the rank
        sys.stderr.flush()
        if BACKEND == "gloo" and SCENARIO != "exception":
            time.sleep(1)  # so that the others time out too, and do not just lose a peer
        os._exit(1)


def main():
    for name in ("pickle", "json"):
        (FOLDER / name).mkdir(parents=True)
    ranks = [FORK.Process(target=run_rank, args=(rank,)) for rank in range(RANKS)]
    for process in ranks:
        process.start()
    while any(process.is_alive() and not ASLEEP[r].is_set() for r, process in enumerate(ranks)):
        time.sleep(0.05)
    for process in ranks:
        process.kill()
        process.join()
    (FOLDER / "store").unlink(missing_ok=True)


main()

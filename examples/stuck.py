"""The job of docs/stuck.md. It hangs, since rank 2's shard of the data is shorter than the others.

    mpirun -n 4 ddptrace record -o run -- python stuck.py

The fix is to stop all ranks after the shortest shard: --steps 20.
"""

import argparse
import queue
import threading
import time
from array import array

from mpi4py import MPI

import ddptrace

world = MPI.COMM_WORLD
batches: "queue.Queue[float]" = queue.Queue(maxsize=2)


def prefetch() -> None:
    for batch in range(20 if world.rank == 2 else 30):
        batches.put(batch)


def next_batch() -> float:
    return batches.get()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()

    threading.Thread(target=prefetch, daemon=True).start()
    for _ in range(args.steps):
        gradient = array("d", [next_batch()])
        time.sleep(0.04)  # stands in for the GPU
        world.Allreduce(MPI.IN_PLACE, gradient)
        ddptrace.step()


if __name__ == "__main__":
    main()

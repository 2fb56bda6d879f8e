"""The job of `make demo` and the guides: a line is fitted to points, data-parallel over mpi4py.

    mpirun -n 4 ddptrace record -o run -- python train.py

It has one flaw for the report to find: rank 0 uploads its metrics in every step, and the others
wait. Sleeps stand in for the GPU and the server, so that four ranks fit on a small machine.
"""

import argparse
import random
import time
from array import array
from concurrent.futures import ThreadPoolExecutor

from mpi4py import MPI

import ddptrace

world = MPI.COMM_WORLD


def gradient_of(slope: float) -> "array[float]":
    time.sleep(0.04)
    points = [random.uniform(-1, 1) for _ in range(64)]
    return array("d", [sum((slope * x - 3 * x) * x for x in points) / len(points)])


def upload_metrics() -> None:
    time.sleep(0.06)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--upload-in-background", action="store_true", help="the fix")
    args = parser.parse_args()

    background = ThreadPoolExecutor()
    slope = 0.0
    for _ in range(args.steps):
        gradient = gradient_of(slope)
        if world.rank == 0:
            with ddptrace.phase("logging"):
                if args.upload_in_background:
                    background.submit(upload_metrics)
                else:
                    upload_metrics()
        world.Allreduce(MPI.IN_PLACE, gradient)
        slope -= gradient[0] / world.size
        ddptrace.step()  # With a PyTorch optimizer, steps are seen without this.
    if world.rank == 0:
        print(f"The slope is {slope:.3f}, and should be 3.")


if __name__ == "__main__":
    main()

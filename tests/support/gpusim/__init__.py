"""Simulates distributed GPU training and writes the traces that PyTorch's profiler would.

run = simulate(Job(ranks=8, faults=[Fault(3, "input", 0.2)]))
run.write(folder)
gain_ns = run.step_ns() - simulate(without_faults(run.job)).step_ns()
"""

from .cases import random_job
from .job import VARIANTS, Fault, Job, without_faults
from .noise import Noise
from .plain import plain_job, random_plain_job, slow
from .run import Run, simulate
from .scenarios import KINDS, scenario

__all__ = [
    "KINDS",
    "VARIANTS",
    "Fault",
    "Job",
    "Noise",
    "Run",
    "plain_job",
    "random_job",
    "random_plain_job",
    "scenario",
    "simulate",
    "slow",
    "without_faults",
]

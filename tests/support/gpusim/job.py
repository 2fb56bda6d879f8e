"""What a test says about a job: its layout, its speed, its faults and the state of its traces."""

from __future__ import annotations

import random
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from .noise import Noise

LAYOUTS = ("ddp", "tp", "fsdp", "pipeline")
# What a trace says of a collective. "new": its group and sequence number. "named": its group.
# "sized": its number and its group's size, as in 2024. "old" and "2021": none of these.
ERAS = ("new", "named", "sized", "old", "2021")
# The first variant of a cause is its default.
VARIANTS = {
    "input": ("loader",),
    "compute": ("slow_kernels",),
    "workload": ("more_kernels", "larger"),
    "memcpy": ("slow_copies",),
    "host": ("between", "inside", "gc", "slow_host"),
}
# What any job loses time to, named as the findings are. Put right, in this order: no waiting for
# the neighbouring stage; transfers take no time; hosts take none, but in the loader; the loader
# takes none; ranks have no noise of their own.
INHERENT = ("pipeline_bubble", "exposed_transfer", "launch", "input", "jitter")


@dataclass(frozen=True)
class Fault:
    rank: int
    cause: str
    size: float = 0.3  # what it alone adds to a step in which it acts, over the healthy step
    variant: str | None = None
    steps: Collection[int] | None = None  # step indices; None is every step

    def __post_init__(self):
        if self.variant not in (None, *VARIANTS[self.cause]):
            raise ValueError(f"{self.cause} has no variant {self.variant}")

    def acts_in(self, step):
        return self.steps is None or step in self.steps


@dataclass
class Job:
    layout: str = "ddp"
    ranks: int = 4
    steps: int = 10
    ranks_per_host: int = 8
    seed: int = 0

    # Ranks are numbered as in Megatron: tensor-parallel index fastest, stage slowest.
    tensor_parallel: int | None = None  # all ranks under `tp`, otherwise 1
    stages: int | None = None  # 2 under `pipeline`, otherwise 1
    replicas: int = 1  # above 1, `fsdp` is hybrid
    layers: int = 6
    buckets: int = 3
    bucket_elements: Sequence[int] = ()  # each bucket's size, in place of a random one
    broadcast_buffers: bool = False
    experts: bool = False  # under `ddp` and `tp`, an all-to-all follows each layer
    kernel_parts: int = 1  # each kernel is launched in so many pieces
    schedule: str = "1f1b"  # or "gpipe"
    microbatches: int = 4
    fused_p2p: bool = False
    async_sends: bool = False  # single sends are waited for only at the end of the schedule
    norm_group: str = "pp"  # or "world"

    compute_ms: float = 50  # kernel time in a step; the shares are of this
    host_share: float = 0.4  # above 1 the job is host-bound
    transfer_share: float = 0.15
    loader_share: float = 0.01
    copy_share: float = 0.005
    sync: int | None = 1  # loss.item() every so many steps; 0 or None is never
    sync_kernels: int = 0  # another .item() after every so many kernels
    blocking_copy: bool = False  # the batch goes over without non_blocking=True
    queue_steps: float = 1.5  # depth of the launch queue, in steps' worth of launches
    jitter: float = 0.01  # of each operator and transfer
    noise: Noise | None = None
    warm_up: bool = False

    faults: Sequence[Fault] = ()
    delay: Callable[[int, int], int] | None = None  # (rank, step): ns of pause at the step's start
    rotating: float = 0  # the size of a delay that moves to another rank each step
    rotating_cause: str = "host"
    slow_network: float = 1  # how many times longer transfers take
    slow_group: tuple[str, int] | None = None  # ("dp", 5): only in rank 5's "dp" group
    link: Callable[[Sequence[int], int], float] | None = None  # (members, step): a further factor
    edit: Callable[[list, int, int], list] | None = None  # (ops, rank, step): the ops to run
    put_right: Collection[str] = ()  # of INHERENT: the job runs as no real one could

    era: str = "new"
    step_marks: bool = True
    first_step_number: int | None = None  # None is a random one
    host_names: bool = True
    # Only kernels, step marks and the calls of collectives; NCCL's kernels do not say what they do.
    sparse: bool = False
    shapes: bool = True
    autograd_thread: bool = True  # backward operators carry another thread id

    clock_offset_s: float = 0  # each host's clock is wrong by up to this, either way
    clock_drift_ppm: float = 0
    ragged: bool = False  # some ranks' windows lack the first or the last step
    early_kernels: bool = False  # keep kernels in the window that were launched before it
    lost_records: int = 0
    shuffled: bool = False

    # The same damage, for tests that need it in a certain place.
    clocks: Mapping[int, tuple[int, float]] = field(default_factory=dict)  # rank: offset in ns, ppm
    windows: Mapping[int, Sequence[int]] = field(default_factory=dict)  # rank: the steps it traces
    lost_calls: Collection[tuple[int, int]] = ()  # (rank, index of its collective from step 0 on)

    def __post_init__(self):
        if self.layout not in LAYOUTS or self.era not in ERAS:
            raise ValueError(f"unknown layout or era: {self.layout}, {self.era}")
        self.tensor_parallel = self.tensor_parallel or (self.ranks if self.layout == "tp" else 1)
        self.stages = self.stages or (2 if self.layout == "pipeline" else 1)
        if self.ranks % (self.tensor_parallel * self.stages * self.replicas):
            raise ValueError(f"{self.ranks} ranks do not divide into these groups")
        if self.microbatches < self.stages:
            raise ValueError("a pipeline needs a microbatch for each stage")
        for fault in self.faults:
            if not 0 <= fault.rank < self.ranks:
                raise ValueError(f"there is no rank {fault.rank}")
            if fault.cause in ("input", "memcpy") and self.stage_of(fault.rank):
                raise ValueError("only the first stage loads input")

    @property
    def kind(self):
        if self.faults:
            return "fault"
        if self.rotating:
            return "rotating"
        return "slow_network" if self.slow_network > 1 else "healthy"

    @property
    def stage_width(self):
        return self.ranks // self.stages

    @property
    def data_parallel(self):
        return self.stage_width // self.tensor_parallel

    @property
    def steady_steps(self):
        """The step indices that every rank traces, less the warm-up."""
        return range(int(self.warm_up or self.ragged), self.steps - int(self.ragged))

    def stage_of(self, rank):
        return rank // self.stage_width

    def group_of(self, kind, rank):
        """The members of the group of this kind that holds the rank."""
        shards = self.ranks // self.replicas
        stride, size = {
            "world": (1, self.ranks),
            "tp": (1, self.tensor_parallel),
            "dp": (self.tensor_parallel, self.data_parallel),
            "pp": (self.stage_width, self.stages),
            "shard": (1, shards),
            "replica": (shards, self.replicas),
        }[kind]
        first = rank - rank // stride % size * stride
        return range(first, first + size * stride, stride)

    def random(self, *purpose):
        """A generator for one purpose, so that a fault shifts no other draw."""
        return random.Random(repr((self.seed, *purpose)))


def without_faults(job):
    return replace(job, faults=())

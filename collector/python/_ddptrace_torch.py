"""Marks steps, phases and garbage collections in an unmodified PyTorch job.

The hooks go on classes and modules, never on the job's own objects, which it may pickle.
"""

from __future__ import annotations

import functools
import gc
import os
import sys
from typing import Any

import _ddptrace_alone as alone
import _ddptrace_crashes as crashes
import _ddptrace_groups as groups
import _ddptrace_native as shared
import _ddptrace_phases as phases
import _ddptrace_ray as ray
from _ddptrace_native import Function, native, note

# enum span_kind in trace/format/rank_format.h
INPUT, FORWARD, BACKWARD, OPTIMIZER = range(4)
MOST_INPUTS = 32

begin, end, end_step, on_gc, set_input_size = map(
    native.ddptrace_builtin, (b"begin", b"end", b"end_step", b"on_gc", b"set_input_size")
)


class Steps:
    """Tells from the optimizers' calls where a step ends."""

    def __init__(self) -> None:
        self.outermost: int | None = None
        self.lead: int | None = None
        self.others_since_lead: set[int] = set()

    def before_optimizer(self, optimizer: object, *_: object) -> None:
        # A wrapper such as ZeroRedundancyOptimizer steps an inner optimizer.
        if not shared.is_compiling() and self.outermost in (None, id(optimizer)):
            self.outermost = id(optimizer)
            begin(OPTIMIZER)

    def after_optimizer(self, optimizer: object, *_call: object) -> None:
        if shared.is_compiling() or self.outermost != id(optimizer):
            return
        self.outermost = None
        end(OPTIMIZER)
        identity = parameters_id(optimizer)
        # Of several optimizers one ends the step, until it falls silent.
        if self.lead in (None, identity) or identity in self.others_since_lead:
            self.lead = identity
            self.others_since_lead.clear()
            end_step()
        elif len(self.others_since_lead) < 4096:
            self.others_since_lead.add(identity)


steps = Steps()
installed: set[str] = set()


def parameters_id(optimizer: Any) -> int:
    """Stays the same when the job makes a new optimizer for the same model.

    ZeRO steps one optimizer once for each part of the model, with the other groups empty.
    """
    try:
        for group in optimizer.param_groups:
            for parameter in group["params"]:
                return id(parameter)
    except (AttributeError, LookupError, TypeError):
        pass
    return id(optimizer)


def count_elements(value: Any, depth: int = 3) -> int:
    """Of plain tensors in plain containers only, so that none of the job's own code runs."""
    kind = type(value)
    if kind is sys.modules["torch"].Tensor:
        return int(value.numel())
    if depth == 0 or kind not in (tuple, list, dict) or len(value) > MOST_INPUTS:
        return 0
    total = 0
    for part in value.values() if kind is dict else value:
        total += count_elements(part, depth - 1)
    return total


def note_input_size(args: object, kwargs: object) -> None:
    try:
        set_input_size((count_elements(args) + count_elements(kwargs)) % 2**62)
    except Exception:
        set_input_size(0)


def timed(kind: int, function: Function) -> Function:
    @functools.wraps(function)
    def with_span(*args: Any, **kwargs: Any) -> Any:
        if shared.is_compiling():
            return function(*args, **kwargs)
        if phases.evaluated:
            phases.check_evaluation(kind == BACKWARD or (kind == FORWARD and args[0].training))
        if not begin(kind):
            return function(*args, **kwargs)
        try:
            if kind == FORWARD:
                note_input_size(args, kwargs)
            return function(*args, **kwargs)
        finally:
            end(kind)

    return with_span


def hook_input(torch: Any) -> None:
    module = torch.utils.data.dataloader
    module.DataLoader.__iter__ = timed(INPUT, module.DataLoader.__iter__)
    module._BaseDataLoaderIter.__next__ = timed(INPUT, module._BaseDataLoaderIter.__next__)


def hook_forward(torch: Any) -> None:
    wrapper = torch.nn.parallel.DistributedDataParallel
    wrapper.forward = timed(FORWARD, wrapper.forward)


def hook_sharded_forward(fsdp: Any) -> None:
    wrapper = fsdp.FullyShardedDataParallel
    wrapper.forward = timed(FORWARD, wrapper.forward)


def hook_backward(torch: Any) -> None:
    torch.autograd.backward = timed(BACKWARD, torch.autograd.backward)


def hook_optimizers(torch: Any) -> None:
    module = sys.modules["torch.optim.optimizer"]
    module.register_optimizer_step_pre_hook(steps.before_optimizer)
    module.register_optimizer_step_post_hook(steps.after_optimizer)


def hook_gc(torch: Any) -> None:
    gc.callbacks.append(on_gc)


def hook_profiler(torch: Any) -> None:
    """CUPTI serves one tool at a time, and the profiler takes it even for the CPU alone."""
    module = torch.autograd.profiler
    prepare = module._prepare_profiler

    def prepare_alone(*args: Any, **kwargs: Any) -> Any:
        native.ddptrace_leave_cupti()
        return prepare(*args, **kwargs)

    module._prepare_profiler = prepare_alone


def leave_cupti(_: object) -> None:
    native.ddptrace_leave_cupti()


def withdraw_ranks_before(owner: Any, name: str, withdraw: Function) -> None:
    if alone.MARK not in os.environ:
        return
    function = getattr(owner, name)

    @functools.wraps(function)
    def without_ranks(*args: Any, **kwargs: Any) -> Any:
        withdraw()
        return function(*args, **kwargs)

    setattr(owner, name, without_ranks)


def hook_process_start(torch: Any) -> None:
    withdraw_ranks_before(
        sys.modules["multiprocessing.process"].BaseProcess, "start", alone.withdraw
    )


def hook_accelerate(state: Any) -> None:
    """Not on import, as scripts that need the ranks get Accelerate with Transformers."""
    withdraw_ranks_before(state.PartialState, "__init__", alone.withdraw_unless_set_up)


def hide_from_compiler(eval_frame: Any) -> None:
    """Keeps torch.compile from taking a hook for a function of the job's to compile."""
    hooks = (timed(INPUT, len), parameters_id, count_elements, note_input_size)
    for function in (*hooks, *phases.functions_in_step(), *vars(Steps).values()):
        if hasattr(function, "__code__"):
            eval_frame.skip_code(function.__code__)


# What each hook is for, and the module that it needs. _ddptrace_imports watches for those.
HOOKS: tuple[tuple[str, str, Function], ...] = (
    ("torch.compile's flag", "torch", shared.find_compile_flag),
    ("process groups", "torch", groups.hook_groups),
    ("uncaught exceptions", "torch", crashes.watch_uncaught),
    ("exceptions in new processes", "torch", crashes.watch_child_processes),
    ("the data loader", "torch", hook_input),
    ("forward passes", "torch", hook_forward),
    ("backward passes", "torch", hook_backward),
    ("steps", "torch", hook_optimizers),
    ("garbage collection", "torch", hook_gc),
    ("torch.save", "torch", phases.hook_save),
    ("evaluation", "torch", phases.hook_evaluation),
    ("record_function", "torch", phases.hook_named_spans),
    (
        "distributed checkpoints",
        "torch.distributed.checkpoint.state_dict_saver",
        phases.hook_savers,
    ),
    ("safetensors", "safetensors.torch", phases.hook_savers),
    ("compiling", "torch._dynamo.callback", phases.hook_compile),
    ("new processes", "torch", hook_process_start),
    ("torch.profiler", "torch", hook_profiler),
    ("torch.profiler's own CUPTI client", "torch.profiler._cuspy.observers.profiler", leave_cupti),
    ("Lightning", "lightning.fabric", alone.withdraw),
    ("Lightning Fabric", "lightning_fabric", alone.withdraw),
    ("Accelerate", "accelerate.state", hook_accelerate),
    ("Ray Train", "ray.train.v2._internal.execution.worker_group.thread_runner", ray.hook_runner),
    ("Ray Train V1", "ray.air._internal.util", ray.hook_old_runner),
    ("FSDP", "torch.distributed.fsdp", hook_sharded_forward),
    ("torch.compile", "torch._dynamo.eval_frame", hide_from_compiler),
)


def install_for(module: Any) -> None:
    for purpose, name, hook in HOOKS:
        if name != module.__name__ or purpose in installed:
            continue
        installed.add(purpose)
        try:
            hook(module)
        except Exception as error:
            note(f"this PyTorch could not be hooked for {purpose}: {error!r}.")
    if "torch" in sys.modules:
        native.ddptrace_hooks_installed()

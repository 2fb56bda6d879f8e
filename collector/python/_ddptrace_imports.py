"""Runs the PyTorch hooks when the job imports PyTorch, and costs other programs nothing."""

from __future__ import annotations

import atexit
import sys

TYPE_CHECKING = False  # Importing typing would slow every interpreter's start.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

WATCHED = (
    "torch",
    "torch._dynamo.callback",
    "torch._dynamo.eval_frame",
    "torch.distributed.checkpoint.state_dict_saver",
    "torch.distributed.fsdp",
    "torch.profiler._cuspy.observers.profiler",
    "accelerate.state",
    "lightning.fabric",
    "lightning_fabric",
    "ray.air._internal.util",
    "ray.train.v2._internal.execution.worker_group.thread_runner",
    "safetensors.torch",
)
# Each needs only those before it.
OWN_MODULES = (
    "_ddptrace_native",
    "_ddptrace_crashes",
    "_ddptrace_groups",
    "_ddptrace_phases",
    "_ddptrace_marks",
    "_ddptrace_alone",
    "_ddptrace_ray",
    "_ddptrace_torch",
)


class Watcher:
    """A finder that leaves the finding to the others, and acts once the module has run."""

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in WATCHED:
            return None
        # Only later finders: an earlier one may be another tool's, and be asking us.
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                self.act_after_loading(spec)
                return spec
        return None

    def act_after_loading(self, spec: ModuleSpec) -> None:
        try:
            load = spec.loader.exec_module  # type: ignore[union-attr]

            def load_and_hook(module: ModuleType) -> None:
                vars(spec.loader).pop("exec_module", None)
                load(module)
                self.run_hooks(module)

            spec.loader.exec_module = load_and_hook  # type: ignore[union-attr, method-assign]
        except (AttributeError, TypeError):
            pass  # The recorder reports PyTorch without hooks.

    def load(self, wanted: str) -> ModuleType:
        """Our folder is no longer on the job's path."""
        from importlib.util import module_from_spec, spec_from_file_location

        for name in OWN_MODULES[: OWN_MODULES.index(wanted) + 1]:
            if name not in sys.modules:
                spec = spec_from_file_location(name, f"{self.folder}/{name}.py")
                assert spec and spec.loader
                module = module_from_spec(spec)
                spec.loader.exec_module(module)
                sys.modules[name] = module  # only if whole: the library may be missing
        return sys.modules[wanted]

    def record_last_exception(self) -> None:
        """For a script that fails without PyTorch, whose hooks would have seen it sooner."""
        try:
            if hasattr(sys, "last_value") and "torch" not in sys.modules:
                self.load("_ddptrace_crashes").record(sys.last_value)
        except Exception:
            pass  # The exit status still tells of the failure.

    def run_hooks(self, module: ModuleType) -> None:
        try:
            self.load("_ddptrace_torch").install_for(module)
        except Exception:
            pass  # As above.


def watch_for_torch(folder: str) -> None:
    watcher = Watcher(folder)
    sys.meta_path.insert(0, watcher)
    atexit.register(watcher.record_last_exception)


def load_marks() -> ModuleType:
    """For the ddptrace package, which may be of another release: keep this name."""
    return Watcher(__file__.rpartition("/")[0]).load("_ddptrace_marks")

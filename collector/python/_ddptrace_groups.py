"""Records how a PyTorch rank joins the job, and the process groups that it makes."""

from __future__ import annotations

import atexit
import ctypes
import functools
import os
import sys
import time
from typing import Any

import _ddptrace_crashes as crashes
from _ddptrace_native import Function, native, note, replace


def as_array(members: list[int]) -> Any:
    return (ctypes.c_int * len(members))(*members)


def argument(args: tuple[Any, ...], kwargs: dict[str, Any], place: int, name: str) -> Any:
    return args[place] if place < len(args) else kwargs.get(name)


def announce_group(members: list[int]) -> None:
    native.ddptrace_group_end(as_array(members), len(members))


def let_threads_finish() -> None:
    time.sleep(0.02)


def after_new_group(result: Any, args: tuple[Any, ...]) -> None:
    size, rank, members, backend = args[:4]
    if not members and rank >= 0:  # the default group
        if not any(known in str(backend) for known in ("gloo", "nccl", "mpi", "undefined")):
            note(f"collectives of the {backend} backend are not recorded by this version.")
        native.ddptrace_join(rank, size)
        # PyTorch aborts if a gloo thread still wants the interpreter lock when Python shuts down,
        # and recording shifts the timing. A pause lets such a thread finish.
        atexit.unregister(let_threads_finish)
        atexit.register(let_threads_finish)
    announce_group(list(members or range(size)))


def after_split_group(result: Any, args: tuple[Any, ...]) -> None:
    distributed = sys.modules["torch.distributed"]
    if isinstance(result, distributed.ProcessGroup):
        announce_group(distributed.get_process_group_ranks(result))


def before_joining(args: tuple[Any, ...], kwargs: dict[str, Any]) -> int:
    if sys.modules["torch.distributed"].is_initialized():
        return 0  # It will only raise an error.
    crashes.recorded.clear()
    size, rank = argument(args, kwargs, 3, "world_size"), argument(args, kwargs, 4, "rank")
    if argument(args, kwargs, 1, "init_method") in (None, "env://"):
        size = os.environ.get("WORLD_SIZE") if size in (None, -1) else size
        rank = os.environ.get("RANK") if rank in (None, -1) else rank
    by_mpi = str(argument(args, kwargs, 0, "backend")).lower() == "mpi"
    if by_mpi or size is None or rank is None or not 0 <= int(rank) < int(size):
        size = rank = -1
    return int(native.ddptrace_join_begin(int(rank), int(size)))


def before_new_group(args: tuple[Any, ...], kwargs: dict[str, Any]) -> int:
    native.ddptrace_group_begin()
    _, rank, members = args[:3]
    if not members or rank is None or rank < 0:  # the default group, or one of other ranks
        return 0
    # Ranks meet under the group's name, which counts the calls of new_group on each.
    name = str(argument(args, kwargs, 5, "group_name")).encode()
    return int(native.ddptrace_setup_begin(name, as_array(sorted(members)), len(members)))


def before_split_group(args: tuple[Any, ...], kwargs: dict[str, Any]) -> int:
    native.ddptrace_group_begin()
    distributed = sys.modules["torch.distributed"]
    parent = argument(args, kwargs, 0, "parent_pg") or distributed.group.WORLD
    members = distributed.get_process_group_ranks(parent)
    # With gloo each part meets by itself; NCCL's own call, in which all meet, is recorded too.
    for part in argument(args, kwargs, 1, "split_ranks"):
        if distributed.get_rank(parent) in part:
            own = sorted(members[index] for index in part)
            return int(native.ddptrace_setup_begin(b"split_group", as_array(own), len(own)))
    return 0


def setting_up(before: Function, after: Function | None, function: Function) -> Function:
    @functools.wraps(function)
    def with_members(*args: Any, **kwargs: Any) -> Any:
        try:
            call = before(args, kwargs)
        except Exception:
            call = 0  # PyTorch will say what is wrong with the arguments.
        failed = True
        try:
            result = function(*args, **kwargs)
            failed = False
        finally:
            native.ddptrace_setup_end(call, failed)
        try:
            if after:
                after(result, args)
        except Exception as error:
            note(f"a process group's members could not be read: {error!r}.")
        return result

    return with_members


def leaving(function: Function) -> Function:
    @functools.wraps(function)
    def with_exception(*args: Any, **kwargs: Any) -> Any:
        # In a `finally`, this makes the peers fail before our own exception has reached the top.
        crashes.record(sys.exc_info()[1])
        return function(*args, **kwargs)

    return with_exception


def hook_groups(torch: Any) -> None:
    if not torch.distributed.is_available():
        return
    c10d = torch.distributed.distributed_c10d
    for name, before, after in (
        ("_new_process_group_helper", before_new_group, after_new_group),
        ("init_process_group", before_joining, None),
        ("split_group", before_split_group, after_split_group),
    ):
        if name != "split_group" or hasattr(c10d, name):
            replace(c10d, name, functools.partial(setting_up, before, after))
    replace(c10d, "destroy_process_group", leaving)

"""Importing this registers the back end: `torch.distributed.init_process_group("weft")`."""

from __future__ import annotations

import inspect
import os
from pathlib import Path
from typing import Any

import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

import weft
from weft.library import Error, World, world
from weft.torch.calls import Calls
from weft.torch.group import NAME, ProcessGroup
from weft.torch.live import LiveCalls
from weft.torch.watchdog import watchdog

__all__ = ["register", "start_recording"]

_is_fake = bool(os.environ.get(weft.FAKE_VARIABLE))


def start_recording() -> None:
    """On fake tensors, drops what has been recorded so far. Otherwise it does nothing."""
    if _is_fake:
        fake.recorder.restart()


def _session() -> World | fake.Recorder:
    if _is_fake:
        return fake.recorder
    return world


def _live_calls(opts: Any) -> Calls:
    if opts.global_ranks_in_group:
        if not isinstance(dist.group.WORLD, ProcessGroup):
            _require_same_rank(dist.get_rank(), dist.get_world_size())
        calls = LiveCalls(opts.global_ranks_in_group)
    else:
        _require_same_rank(opts.group_rank, opts.group_size)
        calls = LiveCalls(None)
    watchdog.start(weft.dilation())
    return calls


def _require_same_rank(rank: int, size: int) -> None:
    world.open()
    if (rank, size) != (weft.rank(), weft.size()):
        raise Error(f"PyTorch has this process as rank {rank} of {size}, but on the fabric it is "
                    f"rank {weft.rank()} of {weft.size()}")


def _create(opts: Any, backend_options: object) -> ProcessGroup:
    calls = (fake.recorder.open_group(opts.group_rank, opts.group_size,
                                      is_world=not opts.global_ranks_in_group)
             if _is_fake else _live_calls(opts))
    group = ProcessGroup(calls, opts.group_rank, opts.group_size, opts.group_id, opts.timeout)
    _session().before_close.append(group.shutdown)
    return group


def _follow_default_group() -> None:
    """The rank leaves the fabric, and its time ends, when the default group is destroyed."""
    update = c10d._update_default_pg
    barrier = c10d._store_based_barrier

    def update_and_leave(group: object) -> None:
        update(group)
        if group is None and _session().before_close:
            _session().close()

    # 1.13 follows each new group with this, in sleeps of 10 ms. libweft has already met the others.
    def barrier_unless_weft(*args: object, **kwargs: object) -> None:
        if not isinstance(dist.group.WORLD, ProcessGroup):
            barrier(*args, **kwargs)

    c10d._update_default_pg = update_and_leave
    c10d._store_based_barrier = barrier_unless_weft


def register() -> None:
    """The import calls it. PyTorch may too, as the package's entry point."""
    if hasattr(dist.Backend, NAME.upper()):
        return
    # Debian builds PyTorch 2.6 without libuv, which its rendezvous still asks for by default.
    os.environ.setdefault("USE_LIBUV", "0")
    has_devices = "devices" in inspect.signature(dist.Backend.register_backend).parameters
    dist.Backend.register_backend(NAME, _create, extended_api=True,
                                  **({"devices": ["cpu"]} if has_devices else {}))
    _follow_default_group()


register()
if _is_fake:
    Path(os.environ[weft.FAKE_VARIABLE], f"imported.{weft.rank()}").touch()
    from weft.torch import fake
    fake.start()

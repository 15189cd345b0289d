"""Puts our backend under torch's own `ProcessGroup`, and mends what does not reach it."""

import functools
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import ProcessGroup, distributed_c10d

from sparsel.distributed import _gloo
from sparsel.distributed._backend import CAN_SUBCLASS, SparselBackend

if not CAN_SUBCLASS:
    from sparsel.distributed import _operators

_CPU = torch.device("cpu")
_CUSTOM = ProcessGroup.BackendType.CUSTOM


def create(store: dist.Store, rank: int, size: int, timeout: timedelta) -> Any:
    backend = SparselBackend(store, rank, size, timeout)
    return backend if CAN_SUBCLASS else _operators.group_over(backend, store, rank, size)


def backend_of(group: ProcessGroup) -> SparselBackend | None:
    if not CAN_SUBCLASS:
        return _operators.backends.get(group)
    is_torchs = type(group) is ProcessGroup and _CPU in group._device_types
    backend = group._get_backend(_CPU) if is_torchs else None
    return backend if isinstance(backend, SparselBackend) else None


def stand_in_for_gloo(group: ProcessGroup) -> None:
    backend = backend_of(group)
    assert backend is not None
    backend.stand_in_for_gloo()
    _take_gloos_name(group, backend)


def _take_gloos_name(group: ProcessGroup, backend: SparselBackend) -> None:
    """DDP takes what a group of that name has registered under it for the real thing."""
    if backend.gloo is None:
        return
    if CAN_SUBCLASS:
        group._register_backend(_CPU, _gloo.GLOO, backend.gloo.backend)
        group._register_backend(_CPU, _CUSTOM, backend)
    else:
        _operators.rest_on_gloo(group, backend.gloo)
    group._set_default_backend(_gloo.GLOO)


def _divert(name: str, function: Callable[..., Any]) -> None:
    """For our groups, the method becomes `function(original, group, ...)`."""
    original = getattr(ProcessGroup, name)

    @functools.wraps(original)
    def method(group: ProcessGroup, *args: Any, **kwargs: Any) -> Any:
        if backend_of(group) is None:
            return original(group, *args, **kwargs)
        return function(original, group, *args, **kwargs)

    setattr(ProcessGroup, name, method)


def _ask_backend(name: str) -> None:
    _divert(name, lambda _, group, *args, **named: getattr(backend_of(group), name)(*args, **named))


def _rename(method: str, name: str) -> None:
    _divert(method, lambda original, group: original(group).replace("custom", name))


def _name_derived(method: str, ours: Callable[..., Any] | None = None) -> None:
    def derive(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        group = (ours or original)(*args, **kwargs)
        if group is None or _CPU not in group._device_types:
            return group
        if (backend := backend_of(group)) is None:
            return None  # This rank is not in it.
        _take_gloos_name(group, backend)
        return group

    _divert(method, derive)


def _unwrapped(original: Callable[..., Any], wrapped_pg: Any, *args: Any, **kwargs: Any) -> Any:
    """Torch's debug mode would open another listener to compare the ranks' calls, which we do."""
    is_ours = isinstance(wrapped_pg, SparselBackend)
    return wrapped_pg if is_ours else original(wrapped_pg, *args, **kwargs)


def install() -> None:
    dist.Backend.register_backend("sparsel", create, devices=["cpu"])
    _rename("name", "sparsel")
    # ShardedTensor takes any other answer to mean CUDA, and TorchRec skips work for "custom".
    _rename("_get_backend_name", "gloo")
    _ask_backend("_get_sequence_number_for_group")
    if CAN_SUBCLASS:
        _name_derived("split_group")
        _name_derived("merge_remote_group")
        wrap = functools.partial(_unwrapped, distributed_c10d._create_process_group_wrapper)
        distributed_c10d._create_process_group_wrapper = wrap
    else:
        _operators.install()
        _name_derived("split_group", _operators.split)
        _name_derived("merge_remote_group", _operators.merge)
        for name in ("abort", "shutdown", "set_timeout"):
            _ask_backend(name)

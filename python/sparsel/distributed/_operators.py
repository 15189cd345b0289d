"""For torch 2.10 to 2.13, where Python cannot be a `Backend`.

A group gets gloo or a placeholder, and our kernels for the `c10d::` operators call our backend.
"""

import functools
import threading
import weakref
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import ProcessGroup

from sparsel._ops.autograd import uncompiled
from sparsel.distributed import _gloo
from sparsel.distributed._backend import SparselBackend, c10d

# Each operator's method of the backend, and the class of its options.
_OPERATORS = {
    "_allgather_base_": ("all_gather_single", c10d.AllgatherOptions),
    "_reduce_scatter_base_": ("reduce_scatter_single", c10d.ReduceScatterOptions),
    "allgather_": ("allgather", c10d.AllgatherOptions),
    "allgather_coalesced_": ("allgather_coalesced", c10d.AllgatherOptions),
    "allgather_into_tensor_coalesced_": ("all_gather_single_coalesced", c10d.AllgatherOptions),
    "allreduce_": ("allreduce", c10d.AllreduceOptions),
    "allreduce_coalesced_": ("allreduce_coalesced", c10d.AllreduceCoalescedOptions),
    "alltoall_": ("alltoall", c10d.AllToAllOptions),
    "alltoall_base_": ("all_to_all_single", c10d.AllToAllOptions),
    "barrier": ("barrier", c10d.BarrierOptions),
    "broadcast_": ("broadcast", c10d.BroadcastOptions),
    "gather_": ("gather", c10d.GatherOptions),
    "monitored_barrier_": ("monitored_barrier", c10d.BarrierOptions),
    "recv_": ("recv", None),
    "recv_any_source_": ("recv_anysource", None),
    "reduce_": ("reduce", c10d.ReduceOptions),
    "reduce_scatter_": ("reduce_scatter", c10d.ReduceScatterOptions),
    "reduce_scatter_tensor_coalesced_": (
        "reduce_scatter_single_coalesced",
        c10d.ReduceScatterOptions,
    ),
    "scatter_": ("scatter", c10d.ScatterOptions),
    "send": ("send", None),
}
_REDUCTIONS = {
    int(kind): c10d._make_nccl_premul_sum(1.0) if name == "PREMUL_SUM" else c10d.ReduceOp(kind)
    for name, kind in c10d.ReduceOp.RedOpType.__members__.items()
}  # Neither we nor gloo have that sum, so its factor does not matter.
# The arguments that are options: the field of each, and what converts it.
_FIELDS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "async_op": ("asyncOp", bool),
    "reduce_op": ("reduceOp", lambda boxed: _REDUCTIONS[boxed.op()]),
    "root_rank": ("rootRank", int),
    "root_tensor": ("rootTensor", int),
    "timeout": ("timeout", lambda count: timedelta(milliseconds=count)),
}
_UNUSED = ("device_ids", "process_group", "sparse_indices", "tensor")
# Just above the devices' kernels. One that we had replaced could only be called with the GIL held,
# which gloo's threads may be waiting for.
_KEY = torch.DispatchKey.BackendSelect

backends: "weakref.WeakKeyDictionary[ProcessGroup, SparselBackend]" = weakref.WeakKeyDictionary()
# From what a group has registered in our backend's place, which each backend keeps alive.
_groups: "weakref.WeakKeyDictionary[Any, weakref.ref[ProcessGroup]]" = weakref.WeakKeyDictionary()
_library = torch.library.Library("c10d", "IMPL")


def group_over(backend: SparselBackend, store: dist.Store, rank: int, size: int) -> ProcessGroup:
    options = c10d.FakeProcessGroup.Options()
    options.error_on_collective = True
    backend.placeholder = c10d.FakeProcessGroup._create_internal(rank, size, options)
    group = ProcessGroup(store, rank, size)
    group._set_default_backend(ProcessGroup.BackendType.CUSTOM)
    group._register_backend(torch.device("cpu"), group.BackendType.CUSTOM, backend.placeholder)
    backends[group] = backend
    _groups[backend.placeholder] = weakref.ref(group)
    return group


def rest_on_gloo(group: ProcessGroup, gloo: _gloo.Gloo) -> None:
    name, description = group.group_name, group.group_desc
    for device in _gloo.DEVICES:
        group._register_backend(torch.device(device), _gloo.GLOO, gloo.backend)
    group._set_group_name(name)
    group._set_group_desc(description)
    _groups[gloo.backend] = weakref.ref(group)


def split(
    parent: ProcessGroup,
    ranks: list[int],
    timeout: timedelta | None = None,
    opts: Any = None,
    group_name: str | None = None,
    group_desc: str | None = None,
) -> ProcessGroup | None:
    ranks = sorted(ranks)
    if not ranks or len(set(ranks) & set(range(parent.size()))) != len(ranks):
        raise RuntimeError(f"sparsel: {ranks} are not distinct ranks of the group")
    if parent.rank() not in ranks:
        return None
    name = group_name or f"{parent.group_name}:split:{ranks}"
    store = dist.PrefixStore(f"{name}/", parent.get_group_store())
    timeout = timeout or (opts or backends[parent].options)._timeout
    description = group_desc or f"{parent.group_desc}:split"
    return _derived(
        parent, store, ranks.index(parent.rank()), len(ranks), timeout, name, description
    )


def merge(
    parent: ProcessGroup,
    store: dist.Store,
    size: int,
    timeout: timedelta = dist.default_pg_timeout,
    group_name: str | None = None,
    group_desc: str | None = None,
) -> ProcessGroup:
    rank = store.add("mergeGroupRank", 1) - 1
    names = group_name or f"{parent.group_name}:merge", group_desc or f"{parent.group_desc}:merge"
    return _derived(parent, store, rank, size, timeout, *names)


def _derived(
    parent: ProcessGroup,
    store: dist.Store,
    rank: int,
    size: int,
    timeout: timedelta,
    name: str,
    description: str,
) -> ProcessGroup:
    backend = backends[parent].merge(store, c10d.Backend.Options("", timeout), rank, size)
    group = group_over(backend, store, rank, size)
    group._set_group_name(name)  # type: ignore[arg-type]
    group._set_group_desc(description)
    return group


class _Keeper(ProcessGroup):
    """C++ keeps a Python work alive only if it got that from a Python group."""

    def __init__(self) -> None:
        super().__init__(0, 1)  # type: ignore[call-arg]
        self._given = threading.local()

    def recv(self, *_: Any) -> dist.Work:
        return vars(self._given).pop("work")

    def boxed_work(self, work: dist.Work) -> Any:
        self._given.work = work
        return ProcessGroup.recv(self, [], 0, 0).boxed()


_keeper = functools.cache(_Keeper)


def _kernel(operator: Any, method: str, options: Any) -> Callable[..., Any]:
    names = [each.name for each in operator._schema.arguments]
    group_at, results = names.index("process_group"), len(operator._schema.returns)
    fields = [(at, *_FIELDS[name]) for at, name in enumerate(names) if name in _FIELDS]
    passed = [at for at, name in enumerate(names) if name not in (*_FIELDS, *_UNUSED)]

    def kernel(keys: Any, *args: Any) -> Any:
        backend = backends.get(ProcessGroup.unbox(args[group_at]))
        if backend is None or keys.has(torch.DispatchKey.Meta):
            return operator.redispatch(keys.remove(_KEY), *args)
        given = [args[at] for at in passed]
        if options is not None:
            opts = options()
            for at, field, convert in fields:
                if at < len(args):  # Torch leaves out what has its default.
                    setattr(opts, field, convert(args[at]))
            given.insert(0 if results == 0 else len(given), opts)
        work = getattr(backend, method)(*given)
        if results == 0:
            return None
        boxed = _keeper().boxed_work(work)
        return boxed if results == 1 else (args[0], boxed)

    return functools.partial(uncompiled, kernel)


def _send_to_group(owner: type, name: str, groups_name: str) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def method(backend: Any, *args: Any, **kwargs: Any) -> Any:
        group = _groups[backend]() if backend in _groups else None
        if group is None:
            return original(backend, *args, **kwargs)
        return getattr(group, groups_name)(*args, **kwargs)

    setattr(owner, name, method)


def install() -> None:
    for name, (method, options) in _OPERATORS.items():
        operator = getattr(torch.ops.c10d, name).default
        _library.impl(operator, _kernel(operator, method, options), _KEY.name, with_keyset=True)
    methods = {method for method, _ in _OPERATORS.values()} | {*_gloo.OLD_NAMES.values()}
    others = {"abort", "name", "set_timeout", "shutdown", "_get_sequence_number_for_group"}
    for name in methods | others:
        if hasattr(c10d.Backend, name):
            _send_to_group(c10d.Backend, name, name)
    _send_to_group(dist.ProcessGroupGloo, "_set_default_timeout", "set_timeout")

# mypy: disable-error-code="override, assignment"
"""The process group: torch's calls, each in the spellings of every supported version."""

import atexit
import functools
import itertools
import os
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from sparsel.distributed import _tensors
from sparsel.distributed._communicator import ANY_RANK, ArgumentError, Collective, Communicator
from sparsel.distributed._meeting import Meeting
from sparsel.distributed._tensors import Staging, Unsupported, equal_splits, row_splits
from sparsel.distributed._work import Line, MessageWork, milliseconds

Job = Callable[[], None]
Tensors = Sequence[Tensor]
Method = Callable[..., dist.Work]

_ALL_REDUCE = dist.AllreduceOptions()
_NO_OPTIONS = dist.AllToAllOptions()
_NO_TIME = timedelta(0)


def _served(
    *old_names: str, has_short_form: int | None = None, is_collective: bool = True
) -> Callable[[Method], Method]:
    """Hands what we lack to the real gloo group, if there is one.

    torch also has short forms such as `broadcast(tensor, root)`, known by a bare tensor at position
    `has_short_form`. Its own method turns them, and keywords, into the full form and calls us
    again.
    """

    def decorate(method: Method) -> Method:
        name = next(n for n in (method.__name__, *old_names) if hasattr(dist.ProcessGroup, n))

        @functools.wraps(method)
        def serve(self: "SparselGroup", *args: Any, **kwargs: Any) -> dist.Work:
            if has_short_form is not None and (
                len(args) <= has_short_form or isinstance(args[has_short_form], Tensor)
            ):
                return getattr(dist.ProcessGroup, name)(self, *args, **kwargs)
            try:
                return method(self, *args, **kwargs)
            except (Unsupported, TypeError, ValueError) as error:
                if self._gloo is None or not isinstance(error, Unsupported):
                    if is_collective and not isinstance(error, ArgumentError):
                        self._refusals += 1
                    raise
            return getattr(self._gloo, name)(*args, **kwargs)

        return serve

    return decorate


def _only(items: Sequence[Any]) -> Any:
    if len(items) != 1:
        raise Unsupported(f"sparsel takes one tensor or list from each rank, not {len(items)}")
    return items[0]


def _meet(store: dist.Store, rank: int, size: int, timeout: timedelta) -> Communicator:
    innermost = getattr(store, "_underlying_non_prefix_store", store)
    host = getattr(innermost, "host", os.environ.get("MASTER_ADDR", ""))
    interface = os.environ.get("SPARSEL_NET_IFNAME") or os.environ.get("GLOO_SOCKET_IFNAME", "")
    interface = interface.partition(",")[0]
    all_gather = Meeting(store, rank, size, timeout).all_gather
    return Communicator(rank, size, milliseconds(timeout), interface, host, all_gather)


class SparselGroup(dist.ProcessGroup):
    supports_coalescing = supports_splitting = False  # torch asks these of `_get_backend`.

    def __init__(self, store: dist.Store, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(rank, size)  # type: ignore[call-arg]
        self._store, self._size, self._timeout = store, size, timeout
        self._timeout_ms = milliseconds(timeout)
        self._name = self._description = ""
        self._gloo: dist.ProcessGroup | None = None
        self._native: Communicator | None = _meet(store, rank, size, timeout)
        self._line = Line()
        self._refusals = 0  # of collectives, since the last one that was submitted
        atexit.register(self._leave)

    def stand_in_for_gloo(self) -> None:
        """Takes gloo's name, and connects a real gloo group for what we lack."""
        store = dist.PrefixStore("gloo/", self._store)
        backend = dist.ProcessGroupGloo(store, self.rank(), self._size, timeout=self._timeout)
        self._gloo = dist.ProcessGroup(store, self.rank(), self._size)
        self._gloo._set_default_backend(self.BackendType.GLOO)
        self._set_default_backend(self.BackendType.GLOO)
        for group, device in itertools.product((self, self._gloo), ("cpu", "cuda")):
            group._register_backend(torch.device(device), self.BackendType.GLOO, backend)

    def routes(self) -> dict[int, str]:
        peers = set(range(self._size)) - {self.rank()}
        return {peer: self._communicator().route(peer) for peer in sorted(peers)}

    def getBackendName(self) -> str:
        return "sparsel" if self._gloo is None else "gloo"

    def _get_backend_name(self) -> str:
        """ShardedTensor takes any other answer to mean that the group's tensors are on CUDA."""
        return "gloo"

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    def get_group_store(self) -> dist.Store:
        return self._store

    def _get_backend(self, device: torch.device) -> Any:
        return self if self._gloo is None else self._gloo._get_backend(device)

    def __deepcopy__(self, memo: object) -> "SparselGroup":
        return self

    def set_timeout(self, timeout: timedelta) -> None:
        self._timeout_ms = milliseconds(timeout)
        if self._gloo is not None:
            self._gloo.set_timeout(timeout)

    def abort(self) -> None:
        if self._native is not None:
            self._communicator().abort("the group was aborted")
        self.shutdown()

    def shutdown(self) -> None:
        atexit.unregister(self._leave)
        if self._native is not None and self._native.pid == os.getpid():
            self._line.close()
        self._native = None

    def _leave(self) -> None:
        """At exit. Work that the program left running must not keep it alive."""
        if self._native is not None and self._native.pid == os.getpid():
            self.shutdown() if self._line.is_idle() else self.abort()

    def _communicator(self) -> Communicator:
        native = self._native
        if native is None:
            raise dist.DistBackendError("sparsel: the process group was destroyed")
        if native.pid != os.getpid():
            raise dist.DistBackendError("sparsel: a forked child cannot use its parent's group")
        return native

    def _job(
        self,
        collective: Collective,
        inputs: Tensors,
        outputs: Tensors,
        opts: Any,
        *,
        reduces: bool = False,
        writes: bool = True,
        root: int = 0,
        input_splits: list[int] | None = None,
        output_splits: list[int] | None = None,
    ) -> Job:
        """Checks a call now, and returns what makes it when its turn comes."""
        communicator = self._communicator()
        type_name = _tensors.type_name([*inputs, *outputs])
        arithmetic = _tensors.arithmetic(outputs[0].dtype, opts.reduceOp) if reduces else (0, 0)
        timeout = opts.timeout
        timeout_ms = milliseconds(timeout) if timeout > _NO_TIME else self._timeout_ms

        def job() -> None:
            staging = Staging()
            try:
                sources = staging.buffers(inputs, input_splits, False)
                targets = staging.buffers(outputs, output_splits, writes)
            except RuntimeError:  # Such as no memory for a copy.
                communicator.skip(1)
                raise
            communicator.run(collective, sources, targets, type_name, arithmetic, root, timeout_ms)
            staging.write_back()

        return job

    def _submit(self, job: Job, result: Tensors, opts: Any) -> dist.Work:
        if self._refusals:
            job = self._after_refusals(job)
        return self._line.submit(job, list(result), blocks=not opts.asyncOp)

    def _after_refusals(self, job: Job) -> Job:
        """Refused calls count, or this one could pair with what the other ranks did not refuse."""
        communicator, count, self._refusals = self._communicator(), self._refusals, 0

        def skip_and_run() -> None:
            communicator.skip(count)
            job()

        return skip_and_run

    def _submit_all(self, jobs: list[Job], result: Tensors, opts: Any) -> dist.Work:
        def run_all() -> None:
            for job in jobs:
                job()

        return self._submit(run_all, result, opts)

    @_served()
    def barrier(self, opts: Any = _NO_OPTIONS) -> dist.Work:
        return self._submit(self._job(Collective.BARRIER, (), (), opts), (), opts)

    @_served(has_short_form=0)
    def broadcast(self, tensors: Tensors, opts: Any = None) -> dist.Work:
        opts = opts or dist.BroadcastOptions()
        data, root = [_only(tensors)], opts.rootRank
        job = self._job(Collective.BROADCAST, (), data, opts, root=root, writes=self.rank() != root)
        return self._submit(job, tensors, opts)

    @_served(has_short_form=0)
    def allreduce(self, tensors: Tensors, opts: Any = _ALL_REDUCE, op: Any = None) -> dist.Work:
        if op is not None or not isinstance(opts, dist.AllreduceOptions):
            op, opts = opts if op is None else op, dist.AllreduceOptions()
            opts.reduceOp = op
        job = self._job(Collective.ALL_REDUCE, (), [_only(tensors)], opts, reduces=True)
        return self._submit(job, tensors, opts)

    @_served()
    def allreduce_coalesced(self, tensors: Tensors, opts: Any = _ALL_REDUCE) -> dist.Work:
        jobs = [self._job(Collective.ALL_REDUCE, (), [t], opts, reduces=True) for t in tensors]
        return self._submit_all(jobs, tensors, opts)

    @_served(has_short_form=0)
    def reduce(self, tensors: Tensors, opts: Any = None) -> dist.Work:
        opts = opts or dist.ReduceOptions()
        data, root = [_only(tensors)], opts.rootRank
        job = self._job(
            Collective.REDUCE, (), data, opts, reduces=True, root=root, writes=self.rank() == root
        )
        return self._submit(job, tensors, opts)

    @_served(has_short_form=1)
    def allgather(
        self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any = _NO_OPTIONS
    ) -> dist.Work:
        job = self._job(Collective.ALL_GATHER, [_only(inputs)], _only(outputs), opts)
        return self._submit(job, outputs[0], opts)

    @_served()
    def allgather_coalesced(
        self, output_lists: Sequence[Tensors], input_list: Tensors, opts: Any = _NO_OPTIONS
    ) -> dist.Work:
        jobs = [
            self._job(Collective.ALL_GATHER, [input], by_rank, opts)
            for input, *by_rank in zip(input_list, *output_lists, strict=True)
        ]
        return self._submit_all(jobs, list(itertools.chain(*output_lists)), opts)

    def _all_gather_job(self, output: Tensor, input: Tensor, opts: Any) -> Job:
        splits = equal_splits(output, input, self._size)
        return self._job(Collective.ALL_GATHER, [input], [output], opts, output_splits=splits)

    @_served("_allgather_base")
    def all_gather_single(
        self, output: Tensor, input: Tensor, opts: Any = _NO_OPTIONS
    ) -> dist.Work:
        return self._submit(self._all_gather_job(output, input, opts), [output], opts)

    @_served("allgather_into_tensor_coalesced")
    def all_gather_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = _NO_OPTIONS
    ) -> dist.Work:
        jobs = [self._all_gather_job(*pair, opts) for pair in zip(outputs, inputs, strict=True)]
        return self._submit_all(jobs, outputs, opts)

    @_served(has_short_form=1)
    def gather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any = None) -> dist.Work:
        opts = opts or dist.GatherOptions()
        by_rank = _only(outputs) if outputs else ()
        job = self._job(Collective.GATHER, [_only(inputs)], by_rank, opts, root=opts.rootRank)
        return self._submit(job, by_rank, opts)

    @_served("gather")
    def gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> dist.Work:
        opts = opts or dist.GatherOptions()
        root = opts.rootRank
        whole = [output] if self.rank() == root else []
        splits = equal_splits(output, input, self._size) if whole else None
        job = self._job(Collective.GATHER, [input], whole, opts, root=root, output_splits=splits)
        return self._submit(job, whole, opts)

    @_served(has_short_form=0)
    def scatter(self, outputs: Tensors, inputs: Sequence[Tensors], opts: Any = None) -> dist.Work:
        opts = opts or dist.ScatterOptions()
        by_rank = _only(inputs) if inputs else ()
        job = self._job(Collective.SCATTER, by_rank, [_only(outputs)], opts, root=opts.rootRank)
        return self._submit(job, outputs, opts)

    @_served(has_short_form=0)
    def reduce_scatter(
        self, outputs: Tensors, inputs: Sequence[Tensors], opts: Any = _ALL_REDUCE
    ) -> dist.Work:
        own = [_only(outputs)]
        job = self._job(Collective.REDUCE_SCATTER, _only(inputs), own, opts, reduces=True)
        return self._submit(job, outputs, opts)

    def _reduce_scatter_job(self, output: Tensor, input: Tensor, opts: Any) -> Job:
        splits = equal_splits(input, output, self._size)
        return self._job(
            Collective.REDUCE_SCATTER, [input], [output], opts, reduces=True, input_splits=splits
        )

    @_served("_reduce_scatter_base")
    def reduce_scatter_single(
        self, output: Tensor, input: Tensor, opts: Any = _ALL_REDUCE
    ) -> dist.Work:
        return self._submit(self._reduce_scatter_job(output, input, opts), [output], opts)

    @_served("reduce_scatter_tensor_coalesced")
    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = _ALL_REDUCE
    ) -> dist.Work:
        jobs = [self._reduce_scatter_job(*pair, opts) for pair in zip(outputs, inputs, strict=True)]
        return self._submit_all(jobs, outputs, opts)

    @_served()
    def alltoall(
        self, output_tensors: Tensors, input_tensors: Tensors, opts: Any = _NO_OPTIONS
    ) -> dist.Work:
        job = self._job(Collective.ALL_TO_ALL, input_tensors, output_tensors, opts)
        return self._submit(job, output_tensors, opts)

    @_served("alltoall_base")
    def all_to_all_single(
        self,
        output: Tensor,
        input: Tensor,
        output_split_sizes: Sequence[int],
        input_split_sizes: Sequence[int],
        opts: Any = _NO_OPTIONS,
    ) -> dist.Work:
        job = self._job(
            Collective.ALL_TO_ALL,
            [input],
            [output],
            opts,
            input_splits=row_splits(input, input_split_sizes, self._size),
            output_splits=row_splits(output, output_split_sizes, self._size),
        )
        return self._submit(job, [output], opts)

    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    gather_into_tensor = gather_single
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    def _post(self, sends: bool, tensors: Tensors, peer: int, tag: int) -> dist.Work:
        tensor, staging = _only(tensors), Staging()
        type_name = _tensors.type_name([tensor])
        buffer = staging.buffers([tensor], None, not sends)
        ticket = self._communicator().post(sends, buffer, (tensor, staging), peer, tag, type_name)
        return MessageWork(self._communicator, ticket, staging.write_back, self._timeout_ms)

    @_served(is_collective=False)
    def send(self, tensors: Tensors, dstRank: int, tag: int) -> dist.Work:
        return self._post(True, tensors, dstRank, tag)

    @_served(is_collective=False)
    def recv(self, tensors: Tensors, srcRank: int, tag: int) -> dist.Work:
        return self._post(False, tensors, srcRank, tag)

    @_served(is_collective=False)
    def recv_anysource(self, tensors: Tensors, tag: int) -> dist.Work:
        return self._post(False, tensors, ANY_RANK, tag)

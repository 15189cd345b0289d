"""Torch's `Backend` interface, on our transport."""

import atexit
import functools
import itertools
import os
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.utils._pytree import tree_leaves

from sparsel._ops.autograd import uncompiled
from sparsel.distributed import _events, _gloo, _meeting, _tensors
from sparsel.distributed._communicator import ANY_RANK, Collective, Communicator
from sparsel.distributed._line import Job, Line
from sparsel.distributed._tensors import Staging, Unsupported, equal_splits, row_splits
from sparsel.distributed._work import NO_TIMEOUT, GloosWork, MessageWork, milliseconds

c10d: Any = torch._C._distributed_c10d
# From torch 2.14. Before it, _operators.py makes the calls.
CAN_SUBCLASS = hasattr(c10d.Backend, "merge")
_Base: Any = c10d.Backend if CAN_SUBCLASS else object

Tensors = Sequence[Tensor]
# A collective's jobs, and its result.
Plan = tuple[list[Job], Tensors]

_OPTIONS = frozenset(kind for name, kind in vars(c10d).items() if name.endswith("Options"))
_live: "weakref.WeakSet[SparselBackend]" = weakref.WeakSet()


def _collective(event: str, inputs_at: int) -> Callable[[Callable[..., Plan]], Any]:
    """The profiler shows the call as `event`, with the shapes of one argument."""

    def decorate(plan: Callable[..., Plan]) -> Callable[..., dist.Work]:
        count = plan.__code__.co_argcount - 1

        @functools.wraps(plan)
        def serve(self: "SparselBackend", *args: Any, **kwargs: Any) -> dist.Work:
            if kwargs or len(args) != count or type(args[-1]) not in _OPTIONS:
                # A call from Python. Torch converts it to the full form, and calls again.
                return getattr(_Base, plan.__name__)(self, *args, **kwargs)
            return uncompiled(SparselBackend._submit, self, plan, args, event, args[inputs_at])

        return serve

    return decorate


def _only(items: Sequence[Any]) -> Any:
    if len(items) != 1:
        raise Unsupported(f"sparsel takes one tensor or list from each rank, not {len(items)}")
    return items[0]


class SparselBackend(_Base):
    supports_splitting = True

    def __init__(self, store: dist.Store, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(*(rank, size) * CAN_SUBCLASS)
        self._store, self._rank, self._size = store, rank, size
        self._timeout, self._timeout_ms = timeout, milliseconds(timeout)
        self.gloo: _gloo.Gloo | None = None
        self._native: Communicator | None = _meeting.connect(store, rank, size, timeout)
        self._line = Line()
        self._calls = 0
        self._refusals = 0  # of collectives, since the last one that was submitted
        self._last_for_gloo: Callable[[], Any] = lambda: None
        weakref.finalize(self, self._line.stop).atexit = False
        _live.add(self)

    def stand_in_for_gloo(self) -> None:
        """Takes gloo's name, and connects a real gloo for what we lack."""
        address = self._communicator().address()
        self.gloo = _gloo.Gloo(self._store, self._rank, self._size, self._timeout, address)

    def routes(self) -> dict[int, str]:
        peers = set(range(self._size)) - {self._rank}
        return {peer: self._communicator().route(peer) for peer in sorted(peers)}

    def getBackendName(self) -> str:
        return "sparsel" if self.gloo is None else "gloo"

    def _get_sequence_number_for_group(self) -> int:
        return self._calls

    @property
    def options(self) -> Any:
        return c10d.Backend.Options(self.getBackendName(), self._timeout)

    def split(self, store: dist.Store, ranks: list[int], opts: Any) -> Any:
        if self._rank not in ranks:
            return c10d.Backend(0, 1)  # Torch would crash on None. _group.py discards this.
        return self.merge(store, opts, ranks.index(self._rank), len(ranks))

    def merge(self, store: dist.Store, opts: Any, rank: int, size: int) -> "SparselBackend":
        other = SparselBackend(store, rank, size, opts._timeout)
        if self.gloo is not None:
            other.stand_in_for_gloo()
        return other

    def set_timeout(self, timeout: timedelta) -> None:
        self._timeout, self._timeout_ms = timeout, milliseconds(timeout)
        if self.gloo is not None:
            self.gloo.group.set_timeout(timeout)

    _set_default_timeout = set_timeout

    def abort(self) -> None:
        if self._native is not None:
            self._communicator().abort("the group was aborted")
        self.shutdown()

    def shutdown(self) -> None:
        if self._native is not None and self._native.pid == os.getpid():
            self._line.close()
            self._native.settle()
        self._native = None

    def leave(self) -> None:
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
        timeout_ms = self._milliseconds(opts)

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

    def _milliseconds(self, opts: Any) -> int:
        timeout = opts.timeout
        return milliseconds(timeout) if timeout > NO_TIMEOUT else self._timeout_ms

    def _submit(self, plan: Callable[..., Plan], args: Any, event: str, inputs: Any) -> dist.Work:
        try:
            jobs, result = plan(self, *args)
        except (Unsupported, TypeError, ValueError) as error:
            if self.gloo is None or not isinstance(error, Unsupported):
                self._refusals += 1
                raise
        else:
            if _events.are_wanted():
                jobs = [_events.timing(jobs, f"{self.getBackendName()}:{event}", inputs)]
            return self._enqueue(jobs, result, not args[-1].asyncOp)
        return self._hand_over(self.gloo.method(plan.__name__), args)

    def _enqueue(self, jobs: list[Job], result: Tensors, blocks: bool) -> dist.Work:
        self._calls += 1
        if self._refusals:
            # Refused calls count, or this one could pair with what the other ranks did not refuse.
            jobs.insert(0, functools.partial(self._communicator().skip, self._refusals))
            self._refusals = 0
        return self._line.submit(jobs, list(result), blocks, owner=self)

    def _hand_over(self, call: Callable[..., dist.Work], args: Any) -> dist.Work:
        # The long wait for the other ranks is then ours, which names faults and heeds Ctrl-C.
        meet = functools.partial(
            self._communicator().meet, b"for gloo", self._milliseconds(args[-1])
        )
        result = tree_leaves(args[0])
        if all(each.is_cpu for each in tree_leaves(args) if isinstance(each, Tensor)):
            work = self._enqueue([meet, lambda: call(*args).wait()], result, not args[-1].asyncOp)
            self._last_for_gloo = weakref.ref(work)
            return work
        # Gloo must see the caller's stream, and get its calls in the same order on every rank.
        if (last := self._last_for_gloo()) is not None:
            self._line.finish(last)
        work = call(*args)
        self._enqueue([meet, work.wait], result, blocks=False)
        return GloosWork(work)

    def monitored_barrier(self, *args: Any, **kwargs: Any) -> None:
        if not args or type(args[0]) not in _OPTIONS:
            return _convert("monitored_barrier", self, *args, **kwargs)
        if self.gloo is None:
            raise Unsupported(
                "sparsel has no monitored_barrier. Ask for gloo under `sparsel run --distributed`"
            )
        opts, waits_for_all = args
        timeout = self._timeout if opts.timeout < NO_TIMEOUT else opts.timeout
        if timeout:
            with suppress(dist.DistBackendError):  # It is for gloo to say who is missing.
                self._line.submit([], [], False, owner=self).wait(timeout)
        self.gloo.group.monitored_barrier(timeout, wait_all_ranks=waits_for_all)

    @_collective("barrier", 0)
    def barrier(self, opts: Any) -> Plan:
        return [self._job(Collective.BARRIER, (), (), opts)], ()

    @_collective("broadcast", 0)
    def broadcast(self, tensors: Tensors, opts: Any) -> Plan:
        data, root = [_only(tensors)], opts.rootRank
        job = self._job(Collective.BROADCAST, (), data, opts, root=root, writes=self._rank != root)
        return [job], tensors

    @_collective("all_reduce", 0)
    def allreduce(self, tensors: Tensors, opts: Any) -> Plan:
        return [self._job(Collective.ALL_REDUCE, (), [_only(tensors)], opts, reduces=True)], tensors

    allreduce_sparse = allreduce

    @_collective("all_reduce", 0)
    def allreduce_coalesced(self, tensors: Tensors, opts: Any) -> Plan:
        jobs = [self._job(Collective.ALL_REDUCE, (), [t], opts, reduces=True) for t in tensors]
        return jobs, tensors

    @_collective("reduce", 0)
    def reduce(self, tensors: Tensors, opts: Any) -> Plan:
        data, root = [_only(tensors)], opts.rootRank
        job = self._job(
            Collective.REDUCE, (), data, opts, reduces=True, root=root, writes=self._rank == root
        )
        return [job], tensors

    @_collective("all_gather", 1)
    def allgather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any) -> Plan:
        return [self._job(Collective.ALL_GATHER, [_only(inputs)], _only(outputs), opts)], outputs[0]

    @_collective("all_gather", 1)
    def allgather_coalesced(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any) -> Plan:
        jobs = [
            self._job(Collective.ALL_GATHER, [input], by_rank, opts)
            for input, *by_rank in zip(inputs, *outputs, strict=True)
        ]
        return jobs, list(itertools.chain(*outputs))

    def _all_gather_job(self, output: Tensor, input: Tensor, opts: Any) -> Job:
        splits = equal_splits(output, input, self._size)
        return self._job(Collective.ALL_GATHER, [input], [output], opts, output_splits=splits)

    @_collective("all_gather", 1)
    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any) -> Plan:
        return [self._all_gather_job(output, input, opts)], [output]

    @_collective("all_gather", 1)
    def all_gather_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any) -> Plan:
        pairs = zip(outputs, inputs, strict=True)
        return [self._all_gather_job(*pair, opts) for pair in pairs], outputs

    @_collective("gather", 1)
    def gather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any) -> Plan:
        by_rank = _only(outputs) if outputs else ()
        job = self._job(Collective.GATHER, [_only(inputs)], by_rank, opts, root=opts.rootRank)
        return [job], by_rank

    @_collective("gather", 1)
    def gather_single(self, output: Tensor, input: Tensor, opts: Any) -> Plan:
        root = opts.rootRank
        whole = [output] if self._rank == root else []
        splits = equal_splits(output, input, self._size) if whole else None
        job = self._job(Collective.GATHER, [input], whole, opts, root=root, output_splits=splits)
        return [job], whole

    @_collective("scatter", 1)
    def scatter(self, outputs: Tensors, inputs: Sequence[Tensors], opts: Any) -> Plan:
        by_rank = _only(inputs) if inputs else ()
        job = self._job(Collective.SCATTER, by_rank, [_only(outputs)], opts, root=opts.rootRank)
        return [job], outputs

    @_collective("reduce_scatter", 1)
    def reduce_scatter(self, outputs: Tensors, inputs: Sequence[Tensors], opts: Any) -> Plan:
        own = [_only(outputs)]
        job = self._job(Collective.REDUCE_SCATTER, _only(inputs), own, opts, reduces=True)
        return [job], outputs

    def _reduce_scatter_job(self, output: Tensor, input: Tensor, opts: Any) -> Job:
        splits = equal_splits(input, output, self._size)
        return self._job(
            Collective.REDUCE_SCATTER, [input], [output], opts, reduces=True, input_splits=splits
        )

    @_collective("reduce_scatter", 1)
    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Any) -> Plan:
        return [self._reduce_scatter_job(output, input, opts)], [output]

    @_collective("reduce_scatter", 1)
    def reduce_scatter_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any) -> Plan:
        pairs = zip(outputs, inputs, strict=True)
        return [self._reduce_scatter_job(*pair, opts) for pair in pairs], outputs

    @_collective("all_to_all", 1)
    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any) -> Plan:
        return [self._job(Collective.ALL_TO_ALL, inputs, outputs, opts)], outputs

    @_collective("all_to_all", 1)
    def all_to_all_single(
        self, output: Tensor, input: Tensor, taken: Sequence[int], given: Sequence[int], opts: Any
    ) -> Plan:
        job = self._job(
            Collective.ALL_TO_ALL,
            [input],
            [output],
            opts,
            input_splits=row_splits(input, given, self._size),
            output_splits=row_splits(output, taken, self._size),
        )
        return [job], [output]

    def _post(self, method: str, event: str, tensors: Tensors, peer: int, tag: int) -> dist.Work:
        self._calls += 1
        try:
            tensor = _only(tensors)
            type_name = _tensors.type_name([tensor])
        except Unsupported:
            if self.gloo is None:
                raise
            where = (tag,) if method == "recv_anysource" else (peer, tag)
            return GloosWork(self.gloo.method(method)(tensors, *where))
        sends, staging = method == "send", Staging()
        buffer = staging.buffers([tensor], None, not sends)
        ticket = self._communicator().post(sends, buffer, (tensor, staging), peer, tag, type_name)
        end: Job = staging.write_back
        if _events.are_wanted():
            end = _events.timing([end], f"{self.getBackendName()}:{event}", tensor)
        return MessageWork(self._communicator, ticket, end, self._timeout_ms)

    def send(self, tensors: Tensors, dstRank: int, tag: int) -> dist.Work:
        return uncompiled(SparselBackend._post, self, "send", "send", tensors, dstRank, tag)

    def recv(self, tensors: Tensors, srcRank: int, tag: int) -> dist.Work:
        return uncompiled(SparselBackend._post, self, "recv", "recv", tensors, srcRank, tag)

    def recv_anysource(self, tensors: Tensors, tag: int) -> dist.Work:
        names = "recv_anysource", "recvAnySource"
        return uncompiled(SparselBackend._post, self, *names, tensors, ANY_RANK, tag)


def _convert(name: str, *args: Any, **kwargs: Any) -> Any:
    """In a frame of its own, as pybind skips an override that is named like its caller."""
    return getattr(_Base, name)(*args, **kwargs)


# Torch's answers to these would ask themselves without end.
for _name, _value in vars(_Base).items():
    if "supports_" in _name and isinstance(_value, property) and _name not in vars(SparselBackend):
        setattr(SparselBackend, _name, False)


@atexit.register
def _leave_all() -> None:
    for backend in list(_live):
        backend.leave()

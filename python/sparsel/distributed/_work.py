"""Handles of work in progress."""

import functools
import operator
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

import torch.distributed as dist
from torch import _jit_internal
from torch.futures import Future

from sparsel.distributed._communicator import Communicator, Ticket

NO_TIMEOUT = timedelta(0)
_QUESTIONS = ("is_completed", "is_success", "exception", "result", "source_rank", "_source_rank")
_NO_KIND = 100  # c10d::OpType::UNKNOWN


class _Search(threading.local):
    found: list["Work"] | None = None


_search = _Search()


def milliseconds(duration: timedelta) -> int:
    return -(duration // -timedelta(milliseconds=1))


class Work(dist.Work):
    """Torch gives the program a wrapper of this, which passes on only `wait` and `get_future`.

    So for any other question, the wrapper finds its work through `get_future`.
    """

    def get_future(self) -> Future:
        if _search.found is None:
            return self.future()
        _search.found.append(self)
        return Future()

    def future(self) -> Future:
        raise RuntimeError("sparsel: as on gloo, a send or a receive has no future")


def _inside(wrapper: Any) -> Work | None:
    is_bare = type(wrapper) is dist.Work
    if not is_bare or wrapper._get_op_type() != _NO_KIND:
        return None
    found = _search.found = []
    try:
        with suppress(RuntimeError):  # Another backend's work may have no future.
            wrapper.get_future()
    finally:
        _search.found = None
    return found[0] if found else None


def _pass_on(name: str) -> None:
    original = getattr(dist.Work, name)

    @functools.wraps(original)
    def method(wrapper: dist.Work) -> Any:
        work = _inside(wrapper)
        return original(wrapper) if work is None else getattr(work, name)()

    setattr(dist.Work, name, method)


class _Extractor(list):
    """DDP has Python find the tensors in a future's value, and makes a RuntimeError of a Ctrl-C
    that lands there. `extractor @ value` runs no line of Python for a `Result`."""

    original = staticmethod(_jit_internal._extract_tensors)

    def __matmul__(self, value: object) -> Any:
        return self.original(value)


class Result(_Extractor):
    __rmatmul__ = list.__add__


def install() -> None:
    _jit_internal._extract_tensors = functools.partial(operator.matmul, _Extractor())
    for name in _QUESTIONS:
        _pass_on(name)


class GloosWork(Work):
    def __init__(self, work: dist.Work) -> None:
        super().__init__()
        self._work = work
        vars(self).update({name: getattr(work, name) for name in _QUESTIONS})

    def wait(self, timeout: timedelta = NO_TIMEOUT) -> bool:
        return self._work.wait(timeout)

    def future(self) -> Future:
        return self._work.get_future()


class MessageWork(Work):
    """A send or a receive."""

    def __init__(
        self,
        communicator: Callable[[], Communicator],
        ticket: Ticket,
        end: Callable[[], object],
        timeout_ms: int,
    ) -> None:
        super().__init__()
        self._communicator = communicator
        self._ticket = ticket
        self._end = end
        self._timeout_ms = timeout_ms
        self._has_ended = False

    def wait(self, timeout: timedelta = NO_TIMEOUT) -> bool:
        if self._ticket.peer is None:
            timeout_ms = milliseconds(timeout) if timeout > NO_TIMEOUT else self._timeout_ms
            self._communicator().wait(self._ticket, timeout_ms)
        if not self._has_ended:
            self._has_ended = True
            self._end()
        return True

    def is_completed(self) -> bool:
        if self._ticket.peer is None and not self._communicator().is_done(self._ticket):
            return False
        with suppress(dist.DistBackendError):  # It is for `wait` to raise.
            self.wait()
        return True

    def source_rank(self) -> int:
        self.wait()
        assert self._ticket.peer is not None
        return self._ticket.peer

    _source_rank = source_rank

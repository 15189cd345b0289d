"""Handles of work in progress, and the queue that keeps collectives in order."""

import queue
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

import torch.distributed as dist
from torch import Tensor
from torch.futures import Future

from sparsel.distributed._communicator import Communicator, Ticket

_NO_TIMEOUT = timedelta(0)

# Seconds. Long, since callbacks that overlap may start their own collectives in either order.
_PATIENCE_WITH_CALLBACKS = 0.5


def milliseconds(duration: timedelta) -> int:
    return -(duration // -timedelta(milliseconds=1))


class CollectiveWork(dist.Work):
    def __init__(self, line: "Line", job: Callable[[], None], result: list[Tensor]) -> None:
        super().__init__()
        self._line = line
        self._result = result
        self.job: Callable[[], None] | None = job  # None once it is over
        self.error: BaseException | None = None
        self.promise: Future | None = None
        self._future: Future | None = None

    def wait(self, timeout: timedelta = _NO_TIMEOUT) -> bool:
        if self.job is not None:
            self._line.finish(self, timeout.total_seconds())
        if self.error is not None:
            raise self.error
        if self._future is not None:
            self._future.wait()
        return True

    def is_completed(self) -> bool:
        return self.job is None

    def is_success(self) -> bool:
        return self.error is None

    def exception(self) -> Any:
        return self.error

    def result(self) -> list[Tensor]:
        return self._result

    def get_future(self) -> Future:
        with self._line.lock:
            if self._future is None:
                self.promise = Future()
                # An exception set on the very future that DDP holds would crash it.
                self._future = self.promise.then(lambda promise: promise.wait())
                if self.job is None:
                    self.keep(self.promise)
            return self._future

    def keep(self, promise: Future) -> None:
        if self.error is None:
            promise.set_result(self._result)
        else:
            promise.set_exception(RuntimeError(str(self.error)))


class Line:
    """Runs jobs one at a time, in order. Whoever waits for one runs it, which saves two hand-overs
    between threads. A thread of our own runs those that nobody waits for yet."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._is_free = threading.Condition(self.lock)
        self._waiting: deque[CollectiveWork] = deque()
        self._is_running = False
        self._in_callbacks: set[int] = set()  # threads
        self._unattended: queue.SimpleQueue[CollectiveWork | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._attend, name="sparsel", daemon=True)
        self._jobs_begun = 0
        self._has_called_back, self._is_closed = threading.Event(), threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="sparsel", daemon=True)
        self._thread.start()
        self._watcher.start()

    def is_idle(self) -> bool:
        return not (self._is_running or self._waiting)

    def submit(self, job: Callable[[], None], result: list[Tensor], blocks: bool) -> dist.Work:
        work = CollectiveWork(self, job, result)
        self._waiting.append(work)
        if blocks:
            work.wait()
        elif threading.get_ident() in self._in_callbacks:
            self.finish(work)  # The callback may wait for its future, and may hold our own thread.
        else:
            self._unattended.put(work)
        return work

    def finish(self, work: CollectiveWork, seconds: float = 0) -> None:
        if seconds > 0:  # A job cannot be left half done, so this caller must not run one.
            with self.lock:
                if not self._is_free.wait_for(work.is_completed, seconds):
                    raise dist.DistBackendError(f"sparsel: the work is not done after {seconds} s")
        while True:
            with self.lock:
                while self._is_running and work.job is not None:
                    self._is_free.wait()
                if work.job is None:
                    return
                first = self._waiting.popleft()
                self._is_running = True
                self._jobs_begun += 1
            self._run(first)

    def close(self) -> None:
        """Returns once all that was submitted is over."""
        self._unattended.put(None)
        if threading.get_ident() not in self._in_callbacks:
            self._thread.join()
        self._is_closed.set()
        self._has_called_back.set()
        self._watcher.join()

    def _run(self, work: CollectiveWork) -> None:
        try:
            assert work.job is not None
            work.job()
        except BaseException as error:
            work.error = error
        with self.lock:
            work.job, promise, self._is_running = None, work.promise, False
            self._is_free.notify_all()
        if promise is not None:
            self._call_back(work, promise)
        if work.error is not None and not isinstance(work.error, Exception):
            raise work.error  # Such as KeyboardInterrupt, which is meant for this thread.

    def _call_back(self, work: CollectiveWork, promise: Future) -> None:
        thread = threading.get_ident()
        is_outermost = thread not in self._in_callbacks
        self._in_callbacks.add(thread)
        self._has_called_back.set()
        work.keep(promise)
        if is_outermost:
            self._in_callbacks.remove(thread)

    def _attend(self) -> None:
        while (work := self._unattended.get()) is not None:
            self.finish(work)
            del work  # Its tensors must not live on while we sleep.

    def _watch(self) -> None:
        """A callback may hold our thread while it waits for later work, which then gets another."""
        while not self._is_closed.is_set():
            self._has_called_back.wait()
            self._has_called_back.clear()
            begun = self._jobs_begun
            while not self._is_closed.wait(_PATIENCE_WITH_CALLBACKS) and self._in_callbacks:
                with self.lock:
                    if self._waiting and not self._is_running and self._jobs_begun == begun:
                        threading.Thread(
                            target=self.finish, args=(self._waiting[-1],), daemon=True
                        ).start()
                    begun = self._jobs_begun


class MessageWork(dist.Work):
    """A send or a receive. As on gloo, it has no future."""

    def __init__(
        self,
        communicator: Callable[[], Communicator],
        ticket: Ticket,
        write_back: Callable[[], None],
        timeout_ms: int,
    ) -> None:
        super().__init__()
        self._communicator = communicator
        self._ticket = ticket
        self._write_back = write_back
        self._timeout_ms = timeout_ms
        self._peer: int | None = None

    def wait(self, timeout: timedelta = _NO_TIMEOUT) -> bool:
        if self._peer is None:
            timeout_ms = milliseconds(timeout) if timeout > _NO_TIMEOUT else self._timeout_ms
            self._peer = self._communicator().wait(self._ticket, timeout_ms)
            self._write_back()
        return True

    def is_completed(self) -> bool:
        if self._peer is None and not self._communicator().is_done(self._ticket):
            return False
        with suppress(dist.DistBackendError):  # It is for `wait` to raise.
            self.wait()
        return True

    def source_rank(self) -> int:
        self.wait()
        assert self._peer is not None
        return self._peer

    _source_rank = source_rank

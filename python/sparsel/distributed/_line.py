"""The queue that keeps collectives in order."""

import queue
import threading
from collections import deque
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.futures import Future

from sparsel._ops.autograd import uncompiled
from sparsel.distributed._communicator import handles_ctrl_c
from sparsel.distributed._work import NO_TIMEOUT, Result, Work

Job = Callable[[], object]

# Seconds. Long, since callbacks that overlap may start their own collectives in either order.
_PATIENCE_WITH_CALLBACKS = 0.5


class CollectiveWork(Work):
    def __init__(self, line: "Line", jobs: list[Job], result: list[Tensor], owner: object) -> None:
        super().__init__()
        self._line = line
        self._result = result
        self.jobs: list[Job] | None = jobs  # None once it is over
        self.owner = owner  # It must not be freed before that.
        self.runner: int | None = None  # a thread
        self.error: BaseException | None = None
        self.promise: Future | None = None
        self._future: Future | None = None

    def wait(self, timeout: timedelta = NO_TIMEOUT) -> bool:
        if self.jobs is not None:
            uncompiled(Line.finish, self._line, self, timeout.total_seconds())
        if self.error is not None:
            raise self.error
        if self._future is not None:
            self._future.wait()
        return True

    def is_completed(self) -> bool:
        return self.jobs is None

    def is_success(self) -> bool:
        return self.error is None

    def exception(self) -> Any:
        return self.error

    def result(self) -> list[Tensor]:
        return self._result

    def future(self) -> Future:
        with self._line.lock:
            if self._future is None:
                self.promise = Future()
                # An exception set on the very future that DDP holds would crash it.
                self._future = self.promise.then(torch._C.Future.wait)
                if self.jobs is None:
                    self.keep(self.promise)
            return self._future

    def keep(self, promise: Future) -> None:
        if self.error is None:
            promise.set_result(Result(self._result))
        else:
            promise.set_exception(RuntimeError(str(self.error)))


class Line:
    """Runs jobs one at a time, in order. Whoever waits for one runs it, which saves two hand-overs
    between threads. A thread of our own runs those that nobody waits for yet."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._is_free = threading.Condition(self.lock)
        self._waiting: deque[CollectiveWork] = deque()
        self._running: CollectiveWork | None = None  # It stays first in line until it is over.
        self._in_callbacks: set[int] = set()  # threads
        self._unattended: queue.SimpleQueue[CollectiveWork | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._attend, name="sparsel", daemon=True)
        self._jobs_begun = 0
        self._has_called_back, self._is_closed = threading.Event(), threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="sparsel", daemon=True)
        self._thread.start()
        self._watcher.start()

    def is_idle(self) -> bool:
        return not self._waiting

    def submit(
        self, jobs: list[Job], result: list[Tensor], blocks: bool, owner: object
    ) -> CollectiveWork:
        work = CollectiveWork(self, jobs, result, owner)
        self._waiting.append(work)
        if blocks:
            work.wait()
        elif threading.get_ident() in self._in_callbacks:
            self.finish(work)  # The callback may wait for its future, and may hold our own thread.
        else:
            self._unattended.put(work)
        return work

    def finish(self, work: CollectiveWork, seconds: float = 0) -> None:
        # A job cannot be left half done, so a caller that may have to leave must not run one.
        if seconds > 0 or handles_ctrl_c():
            self._unattended.put(work)
            with self.lock:
                if not self._is_free.wait_for(work.is_completed, seconds or None):
                    raise dist.DistBackendError(f"sparsel: the work is not done after {seconds} s")
        first = None
        try:
            while True:
                with self.lock:
                    # No loop here: in Python 3.13.0, Ctrl-C at its end would leave the lock held.
                    if self._running is not None:
                        self._is_free.wait_for(lambda: self._running is None or work.jobs is None)
                    if work.jobs is None:
                        return
                    first = self._waiting[0]
                    first.runner = threading.get_ident()
                    self._running = first
                    self._jobs_begun += 1
                try:
                    for job in first.jobs or ():
                        job()
                except Exception as error:
                    first.error = error
                self._end(first)
        except BaseException as error:  # KeyboardInterrupt, which may come between any two lines.
            if first is not None:
                self._end(first, error)
            raise

    def close(self) -> None:
        """Returns once all that was submitted is over."""
        self._unattended.put(None)
        if threading.get_ident() not in self._in_callbacks:
            self._thread.join()
        self.stop()
        self._watcher.join()

    def stop(self) -> None:
        """Lets the threads end. The garbage collector may call it on one of them."""
        self._unattended.put(None)
        self._is_closed.set()
        self._has_called_back.set()

    def _end(self, work: CollectiveWork, interruption: BaseException | None = None) -> None:
        """May be called again, if it was cut short."""
        with self.lock:
            is_ours = work.runner == threading.get_ident()
            if is_ours and self._running is work:
                if work.jobs is not None:
                    work.error, work.jobs = work.error or interruption, None
                if self._waiting and self._waiting[0] is work:
                    self._waiting.popleft()
                self._running = None
            self._is_free.notify_all()
            promise = work.promise
            if not is_ours or work.jobs is not None:
                return
        if promise is not None and not promise.done():
            self._call_back(work, promise)
        work.owner = None

    def _call_back(self, work: CollectiveWork, promise: Future) -> None:
        thread = threading.get_ident()
        is_outermost = thread not in self._in_callbacks
        self._in_callbacks.add(thread)
        self._has_called_back.set()
        try:
            work.keep(promise)
        finally:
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
                    if self._waiting and self._running is None and self._jobs_begun == begun:
                        threading.Thread(
                            target=self.finish, args=(self._waiting[-1],), daemon=True
                        ).start()
                    begun = self._jobs_begun

"""Long-lived worker processes, of which only one is awake at a time."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, TypeVar

from benchmarks import BenchmarkError
from benchmarks.harness import worker
from benchmarks.harness.cases import Process

_Result = TypeVar("_Result")

# glibc raises these two limits as a program frees larger blocks, and ends at these values.
# Starting there keeps a process's page faults from depending on which cases it ran before.
_SETTLED_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**26)}
# Left free, the threads of a resumed worker often wake on one core and share it for the turn.
_BOUND_THREADS = {"OMP_PROC_BIND": "close", "OMP_PLACES": "cores"}


class CallFailed(Exception):
    """The function raised in the worker, which lives on."""


class WorkerDied(Exception):
    """The worker ended, and all that was prepared in it is lost."""


class _Worker:
    def __init__(self, python: str, environment: dict[str, str]) -> None:
        self.connection, theirs = Pipe()
        root = str(Path(__file__).resolve().parents[2])
        paths = os.pathsep.join(filter(None, (root, environment.get("PYTHONPATH"))))
        with theirs:
            self.process = subprocess.Popen(
                [
                    python,
                    "-c",
                    f"from {worker.__name__} import serve; serve({theirs.fileno()})",
                ],
                env=environment | {"PYTHONPATH": paths},
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )

    def suspend(self) -> None:
        self.process.send_signal(signal.SIGSTOP)
        if self.process.returncode is None:
            os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def end(self) -> int:
        self.process.kill()
        self.connection.close()
        return self.process.wait()


class Pool:
    """Runs functions in the workers, and suspends each one while another works.

    OpenMP threads spin for up to 200 ms after their last task. Suspending them frees the cores
    without changing the wait policy, which would slow the library's own calls.
    """

    def __init__(self, pythons: Mapping[str, str], threads: int) -> None:
        """`pythons` gives the interpreter for each `Process.python_variable` that is set."""
        self.descriptions: dict[Process, dict[str, str]] = {}
        self._pythons = pythons
        self.threads = threads
        self._workers: dict[Process, _Worker] = {}
        self._awake: Process | None = None

    def offers(self, process: Process) -> bool:
        return process.python_variable is None or bool(self._pythons.get(process.python_variable))

    def start(self, processes: Iterable[Process]) -> None:
        """Starts those that are not running, side by side, and waits until they are ready."""
        new = [process for process in dict.fromkeys(processes) if process not in self._workers]
        try:
            for process in new:
                self._workers[process] = self._launch(process)
            for process in new:
                facts = self.call(process, worker.introduce, process)
                self.descriptions[process] = facts
        except (OSError, CallFailed, WorkerDied) as error:
            hint = f" (see {process.python_variable})" if process.python_variable else ""
            raise BenchmarkError(
                f"cannot start the {process.value} process{hint}: {error}"
            ) from error

    def call(self, process: Process, function: Callable[..., _Result], *arguments: Any) -> _Result:
        chosen = self._workers[process]
        if self._awake is not process:
            if self._awake is not None:
                self._workers[self._awake].suspend()
            chosen.process.send_signal(signal.SIGCONT)
            self._awake = process
        try:
            chosen.connection.send((function, arguments))
            result: _Result
            result, failure = chosen.connection.recv()
        except (EOFError, ConnectionError) as error:
            self._awake = None
            status = self._workers.pop(process).end()
            raise WorkerDied(f"the {process.value} process ended with status {status}") from error
        if failure is not None:
            raise CallFailed(failure)
        return result

    def call_all(self, function: Callable[..., None], *arguments: Any) -> None:
        for process in list(self._workers):
            self.call(process, function, *arguments)

    def close(self) -> None:
        self._awake = None
        while self._workers:
            self._workers.popitem()[1].end()

    def _launch(self, process: Process) -> _Worker:
        threads = str(self.threads)
        python = self._pythons[name] if (name := process.python_variable) else sys.executable
        if process.has_tensorflow:
            return _Worker(python, _tensorflow_environment(process, threads))
        environment = {**_SETTLED_MALLOC, **_BOUND_THREADS, **os.environ}
        environment |= {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}
        if not process.value.startswith("sparsel"):
            environment["SPARSEL_DISABLE"] = "1"
        if process in (Process.HUGE_PAGES, Process.ORIGINAL_HUGE_PAGES):
            environment["THP_MEM_ALLOC_ENABLE"] = "1"
        if process in (Process.PEERS, Process.THREADED_PEERS):
            # Else FBGEMM finds an unfilled copy of torch's processor facts, and runs scalar code.
            environment["TORCH_USE_RTLD_GLOBAL"] = "1"
        if process is Process.THREADED_PEERS:
            environment["FBGEMM_TBE_MAX_NUM_THREADS"] = threads
            environment["FBGEMM_TBE_MIN_TABLES_PER_THREAD"] = "1"
        if process.is_original:
            environment.pop("PYTHONPATH", None)
        return _Worker(python, environment)


def _tensorflow_environment(process: Process, threads: str) -> dict[str, str]:
    """Threads are not bound: TensorFlow's pools would inherit the main thread's one core."""
    environment = {**_SETTLED_MALLOC, "TF_CPP_MIN_LOG_LEVEL": "3", **os.environ}
    for name in ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"):
        environment[name] = threads
    # Ours keep TensorFlow's default for the processor.
    if process not in (Process.TENSORFLOW, Process.DEVICE_TENSORFLOW):
        environment["SPARSEL_DISABLE"] = "1"
        environment["TF_ENABLE_ONEDNN_OPTS"] = str(int(process is Process.ONEDNN_TENSORFLOW))
    if process is Process.ZENTF:
        environment["TF_ENABLE_ZENDNN_OPTS"] = "1"
    return environment

"""Starts each job when it is first needed. A job ends when this process does."""

import os
import select
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from benchmarks.suites.net import hosts
from sparsel import _native

_HERE = Path(__file__).parent
_ROOT = _HERE.parents[2]
_ONE_FREE_THREAD = {"OMP_PROC_BIND": "false", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


class Job:
    def __init__(self, size: int, commands: Sequence[Sequence[object]]) -> None:
        """Each command gets the folder of the pipes as its last argument."""
        self._folder = tempfile.TemporaryDirectory(prefix="sparsel-ranks-")
        pipes = []
        for name in ("answers", *range(size)):
            path = Path(self._folder.name, str(name))
            os.mkfifo(path)
            pipes.append(os.open(path, os.O_RDWR))  # The one mode that waits for no other end.
        self._answers, *self._orders = pipes
        # OpenMP has bound this thread to one core, which all the ranks would inherit.
        cores = ",".join(map(str, os.sched_getaffinity(os.getppid())))
        self._processes = [
            subprocess.Popen(
                ["taskset", "--cpu-list", cores, *map(str, command), self._folder.name],
                cwd=_ROOT,
                env={**os.environ, **_ONE_FREE_THREAD},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
            for command in commands
        ]

    def ask(self, order: str) -> tuple[float, bool]:
        for pipe in self._orders:
            os.write(pipe, f"{order}\n".encode())
        while not select.select([self._answers], [], [], 1)[0]:
            if any(process.poll() is not None for process in self._processes):
                raise RuntimeError(f"a rank ended during: {order}")
        seconds, is_right = os.read(self._answers, 100).split()
        return float(seconds), is_right == b"1"


@cache
def in_python(size: int, on_two_hosts: bool) -> Job:
    place = "two-hosts" if on_two_hosts else "one-host"
    return Job(size, [[sys.executable, "-m", "benchmarks.suites.net.python_ranks", size, place]])


@cache
def native(size: int) -> Job:
    folder = _native.library_path("sparsel_net").parent
    flags = f"-I{_ROOT / 'include'}", f"-L{folder}", f"-Wl,-rpath,{folder}", "-lsparsel_net"
    program = _compiled("c++", *flags)
    return Job(size, [[program, rank, size] for rank in range(size)])


@cache
def open_mpi(size: int) -> Job:
    program = _compiled("mpicxx", "-DWITH_MPI", "-DOMPI_SKIP_MPICXX")
    command = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-np", size, program]
    if hosts.obstacle() is None:  # mpirun listens on every interface that it sees.
        command = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-", *command]
    return Job(size, [command])


@cache
def _compiled(compiler: str, *flags: str) -> Path:
    program = _ROOT / "build" / "benchmarks" / f"ranks-{compiler}"
    program.parent.mkdir(parents=True, exist_ok=True)
    source = str(_HERE / "native_ranks.cpp")
    subprocess.run([compiler, "-std=c++20", "-O2", source, "-o", program, *flags], check=True)
    return program

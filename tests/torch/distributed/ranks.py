"""Runs a function as the ranks of a job. They are forks of one process that has imported torch."""

import multiprocessing
import os
import tempfile
import time
import traceback
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

import sparsel.distributed  # noqa: F401
from benchmarks.suites.net import hosts
from sparsel._takeover import starting
from sparsel._takeover.table import TAKEOVERS

[GLOO] = [takeover for takeover in TAKEOVERS if takeover.name == "gloo"]
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["pytest", "sparsel.distributed", "torch._dynamo"])


def run_ranks(body, size, *, env=None, on_hosts=None, victim=None, backend="sparsel", seconds=60):
    """Each rank must return, except the victim. Traffic stays on loopback or on `on_hosts`."""
    env = {**({} if on_hosts else {"GLOO_SOCKET_IFNAME": "lo"}), **(env or {})}
    with tempfile.TemporaryDirectory() as folder:
        ranks = [
            _CONTEXT.Process(
                target=_rank,
                args=(body, rank, size, folder, env, on_hosts and on_hosts[rank], backend, seconds),
            )
            for rank in range(size)
        ]
        survivors = [process for rank, process in enumerate(ranks) if rank != victim]
        try:
            for process in ranks:
                process.start()
            deadline = time.monotonic() + 240
            for process in survivors:
                process.join(deadline - time.monotonic())
            errors = [report.read_text() for report in sorted(Path(folder).glob("*.txt"))]
            assert not errors, "\n".join(errors)
            assert [process.exitcode for process in survivors] == [0] * len(survivors)
        finally:
            for process in ranks:
                process.kill()
                process.join()


def _rank(body, rank, size, folder, env, host, backend, seconds):
    try:
        os.environ.update(env, SHARED_FOLDER=folder)
        torch.set_num_threads(1)
        if host:
            hosts.enter(host)
        starting.start(GLOO)
        store = dist.FileStore(os.path.join(folder, "store"), -1)
        timeout = timedelta(seconds=seconds)
        dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=timeout)
        body(rank)
        if dist.is_initialized():
            dist.destroy_process_group()
    except BaseException:
        Path(folder, f"{rank}.txt").write_text(f"rank {rank}: {traceback.format_exc()}")
        raise

"""python -m benchmarks.suites.net.python_ranks SIZE (one-host | two-hosts) FOLDER"""

import logging
import multiprocessing
import os
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from functools import lru_cache, partial
from multiprocessing.connection import wait
from pathlib import Path
from typing import cast

import torch
import torch.distributed as dist

import sparsel.distributed  # noqa: F401
from benchmarks.suites.net import hosts

Call = Callable[[], object]

_SECONDS = 0.02


def main(size: int, place: str, folder: Path) -> None:
    warnings.simplefilter("ignore", FutureWarning)
    logging.disable(logging.WARNING)  # TorchRec's planner has much advice.
    with ExitStack() as cleanup:
        names = cleanup.enter_context(hosts.two_hosts()) if place == "two-hosts" else []
        fork = multiprocessing.get_context("fork")
        ranks = [
            fork.Process(target=_serve, args=(rank, size, names, folder), daemon=True)
            for rank in range(size)
        ]
        for process in ranks:
            process.start()
        wait([process.sentinel for process in ranks])


def _serve(rank: int, size: int, names: list[str], folder: Path) -> None:
    if names:
        hosts.enter(names[rank % 2])
    os.environ["GLOO_SOCKET_IFNAME"] = hosts.INTERFACE if names else "lo"
    with open(folder / str(rank)) as orders:
        store = dist.FileStore(str(folder / "store"), -1)
        dist.init_process_group("sparsel", store=store, rank=rank, world_size=size)
        groups = {name: _new_group(name) for name in ("sparsel", "gloo")}
        calls_for: dict[str, int] = {}
        for order in orders:
            library, operation, size_in_bytes = order.split()
            call, is_right = _prepare(groups[library], operation, int(size_in_bytes))
            # The slowest rank's time counts, and sets the number of calls for the next turn.
            own = _time(call, groups[library], calls_for.get(order, 1))
            worst = torch.tensor([own, not is_right], dtype=torch.float64)
            dist.all_reduce(worst, dist.ReduceOp.MAX)
            seconds, is_wrong = worst.tolist()
            calls_for[order] = max(1, int(_SECONDS / seconds))
            if rank == 0:
                (folder / "answers").write_text(f"{seconds} {int(not is_wrong)}\n")


def _new_group(backend: str) -> dist.ProcessGroup:
    return cast(dist.ProcessGroup, dist.new_group(backend=backend))


def _time(call: Call, group: dist.ProcessGroup, calls: int) -> float:
    dist.barrier(group)
    start = time.perf_counter()
    for _ in range(calls):
        call()
    return (time.perf_counter() - start) / calls


@lru_cache(maxsize=2)
def _prepare(group: dist.ProcessGroup, operation: str, size_in_bytes: int) -> tuple[Call, bool]:
    rank, size = group.rank(), group.size()
    if operation == "dlrm":
        step, loss = _dlrm(group)
        return step, loss == _dlrm(_new_group("gloo"))[1]
    if operation == "all_reduce":
        data = torch.full((size_in_bytes // 4,), rank + 1.0)
        call: Call = partial(dist.all_reduce, data, group=group)
        call()
        is_right = bool((data == size * (size + 1) / 2).all())
        data.zero_()  # So that repeated sums stay finite.
        return call, is_right
    places = torch.arange(float(size)).repeat_interleave(max(1, size_in_bytes // 4 // size))
    output = torch.empty_like(places)
    call = partial(dist.all_to_all_single, output, places + size * rank, group=group)
    call()
    return call, torch.equal(output, rank + size * places)


def _dlrm(group: dist.ProcessGroup) -> tuple[Call, float]:
    """A training step, and its loss at the third."""
    from benchmarks.suites.net import sharded_dlrm

    shape = sharded_dlrm.Shape(tables=26, rows=20_000, width=64, batch=512)
    step = sharded_dlrm.trainer(sharded_dlrm.model(group, "table_wise", shape), group.rank(), shape)
    return step, [step().item() for _ in range(3)][-1]


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))

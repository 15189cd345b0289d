"""Fused updates of the lookups' tables, as a share of the card's bandwidth."""

from collections.abc import Callable, Iterator
from statistics import median

import torch

from benchmarks import BenchmarkError
from benchmarks.harness.gpu_timing import time_in_turn
from benchmarks.inputs.workloads import Workload
from benchmarks.suites.gpu import Bench, Figure
from benchmarks.suites.gpu.fbgemm_calls import TARGET_SHARE
from benchmarks.suites.gpu.tables import layout, workloads
from sparsel._ops.tables import ops
from sparsel._ops.tables.arguments import ROWWISE_ADAGRAD, SGD, SUM, Bags, Optimizer, Tables

_METHODS = {"SGD": SGD, "row-wise Adagrad": ROWWISE_ADAGRAD}
_RATE, _EPS, _TOLERANCE = 0.01, 1e-3, 1e-4


def checked_update(workload: Workload, method: int, device: str) -> tuple[Callable[[], None], int]:
    """Also gives the bytes that any update must read and write."""
    first_rows, columns = (each.to(device) for each in layout(workload)[:2])
    width, ids = workload.model.width, workload.batches(1 << 30)[0].to(device)
    weights = torch.zeros(int(first_rows[-1]), width, device=device)
    tables = Tables(weights.view(-1), first_rows[:-1] * width, columns, first_rows)
    bags = Bags(ids.view(-1), workload.offsets().to(device), SUM, None, [])
    grad = workload.gradient().to(device)
    optimizer = Optimizer(method, torch.tensor(_RATE, device=device), _EPS)
    if method == ROWWISE_ADAGRAD:
        state = weights.new_zeros(len(weights))
        optimizer = optimizer._replace(first=state, first_starts=first_rows[:-1])

    def update() -> None:
        ops.update_tables(tables, bags, grad, optimizer)

    rows, groups = (ids + first_rows[:-1, None]).unique(return_inverse=True)
    sums = weights.new_zeros(len(rows), width)
    for own, part in zip(groups, grad.split(width, 1), strict=True):
        sums.index_add_(0, own, part.repeat_interleave(workload.model.bag, 0))
    if method == ROWWISE_ADAGRAD:
        sums /= sums.square().mean(1, keepdim=True).sqrt() + _EPS
    update()
    if not (error := float((weights[rows] / -_RATE - sums).norm() / sums.norm())) < _TOLERANCE:
        raise BenchmarkError(f"the update has a relative error of {error:.1e}")
    changed = sums.nbytes + 4 * len(rows) * (method == ROWWISE_ADAGRAD)
    return update, 2 * changed + grad.nbytes + ids.nbytes + bags.offsets.nbytes


def report(bench: Bench) -> Iterator[Figure]:
    print("\nUpdates:\n\n| Optimizer | Data | sparsel | Share of bandwidth |\n|---|---|--:|--:|")
    shares = []
    for workload in workloads(bench):
        for name, method in _METHODS.items():
            update, least_bytes = checked_update(workload, method, bench.device)
            ours = median(time_in_turn({"sparsel": update}, bench.device)["sparsel"])
            shares.append(least_bytes / bench.bandwidth / ours)
            data = f"{workload.model.name}, {workload.ids}"
            print(f"| {name} | {data} | {ours:.1f} | {shares[-1]:.0%} |", flush=True)
            yield Figure.of("Fused updates", "share of the bandwidth", shares, TARGET_SHARE)

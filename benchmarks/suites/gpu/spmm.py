"""Checks and times float32 SpMM against each CSR algorithm of cuSPARSE, and prints a table."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean, median

import torch
from torch import Tensor

from benchmarks import BenchmarkError
from benchmarks.harness.gpu_timing import speed_up, time_in_turn
from benchmarks.inputs.graphs import Catalogue, data_directory
from benchmarks.suites.gpu import cusparse
from sparsel._ops.graph import ops

GENERATED = ["powerlaw-1M", "powerlaw-16M", "mesh-1M", "mesh-16M"]
REAL = ["pubmed", "astro_ph", "tolokers"]
WIDTHS = [32, 64, 128, 256, 512]
_TOLERANCE = 1e-5


def checked_contenders(
    rowptr: Tensor, col: Tensor, value: Tensor, mat: Tensor
) -> dict[str, Callable[[], Tensor]]:
    out = mat.new_empty(len(rowptr) - 1, mat.size(1))
    contenders = {"sparsel": lambda: ops.spmm(rowptr, col, value, mat, "sum")}
    for name in cusparse.ALGORITHMS:
        contenders[name] = cusparse.prepare(name, rowptr, col, value, mat, out)

    exact = (
        torch.sparse_csr_tensor(rowptr, col, value.double(), (len(out), len(mat))) @ mat.double()
    )
    for name, run in contenders.items():
        out.fill_(torch.nan)
        error = ((run() - exact).norm() / exact.norm()).item()
        if not error < _TOLERANCE:
            raise BenchmarkError(f"{name} has a relative error of {error:.1e}")
    return contenders


def compare(rowptr: Tensor, col: Tensor, n: int, width: int, bandwidth: float) -> tuple[float, str]:
    """The median ratio to the best algorithm, and the rest of the table's row."""
    value, mat = torch.randn(len(col), device="cuda"), torch.randn(n, width, device="cuda")
    times = time_in_turn(checked_contenders(rowptr, col, value, mat))
    ours = times.pop("sparsel")
    best = min(times, key=lambda name: median(times[name]))
    ratio, with_range = speed_up(times[best], ours)
    least_bytes = sum(each.nbytes for each in (rowptr, col, value, mat))
    least_bytes += (len(rowptr) - 1) * mat[0].nbytes
    return ratio, (
        f"{least_bytes / bandwidth:.1f} | {median(ours):.1f} | {median(times[best]):.1f} | {best} "
        f"| {with_range}"
    )


def _print_table(
    catalogue: Catalogue, names: list[str], widths: list[int], bandwidth: float
) -> None:
    print(
        f"\nSpMM against cuSPARSE {cusparse.version()}:\n\n"
        "| Graph | Width | Least possible | sparsel | cuSPARSE | Algorithm | Speed-up (range) |\n"
        "|---|--:|--:|--:|--:|---|--:|"
    )
    ratios = []
    for graph in map(catalogue.load, names):
        pattern = graph.pattern()
        rowptr, col = (torch.tensor(a).int().cuda() for a in (pattern.indptr, pattern.indices))
        for width in widths:
            ratio, cells = compare(rowptr, col, graph.columns, width, bandwidth)
            ratios.append(ratio)
            print(f"| {graph.name} | {width} | {cells} |", flush=True)
    print(f"\nGeometric mean: {geometric_mean(ratios):.2f}")


def report(names: list[str] | None, widths: list[int], bandwidth: float) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        catalogue = Catalogue(data_directory(), Path(scratch))
        default = GENERATED + [name for name in REAL if name in catalogue.data_files]
        _print_table(catalogue, names or default, widths, bandwidth)

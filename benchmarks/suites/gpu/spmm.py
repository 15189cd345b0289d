"""Checks and times float32 SpMM and its two gradients, against each of cuSPARSE's algorithms.

Where there is no cuSPARSE, the peer is torch's CSR tensor.
"""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

import torch
from torch import Tensor

from benchmarks import BenchmarkError
from benchmarks.harness.gpu_timing import speed_up, time_in_turn
from benchmarks.inputs.graphs import Catalogue, data_directory
from benchmarks.suites.gpu import Bench, Figure, cusparse
from sparsel._ops.graph import ops
from sparsel._ops.graph.spmm import sddmm, spmm_transposed

GENERATED = ["powerlaw-1M", "powerlaw-16M", "mesh-1M", "mesh-16M"]
REAL = ["pubmed", "astro_ph", "tolokers"]
WIDTHS = [32, 64, 128, 256, 512]
_TOLERANCE = 1e-5
_TARGET = 1.2

Contenders = dict[str, Callable[[], Tensor]]


class Operands(NamedTuple):
    rowptr: Tensor
    col: Tensor
    value: Tensor
    mat: Tensor
    grad: Tensor

    def matrix(self) -> Tensor:
        shape = len(self.grad), len(self.mat)
        return torch.sparse_csr_tensor(self.rowptr, self.col, self.value, shape)


def _has_cusparse(operands: Operands) -> bool:
    return operands.mat.is_cuda and torch.version.cuda is not None


def _peers_of_product(given: Operands) -> tuple[Contenders, Tensor]:
    matrix = given.matrix()
    exact = matrix.double() @ given.mat.double()
    if not _has_cusparse(given):
        return {"torch": lambda: matrix @ given.mat}, exact
    out = torch.empty_like(given.grad)
    peers = {"default": cusparse.spmm("default", *given[:4], out)}
    for name in cusparse.ALGORITHMS.keys() - peers.keys():
        with contextlib.suppress(cusparse.NotSupportedError):
            (run := cusparse.spmm(name, *given[:4], out))()
            peers[name] = run
    return peers, exact


def product(given: Operands) -> tuple[Contenders, Tensor]:
    peers, exact = _peers_of_product(given)
    return {"sparsel": lambda: ops.spmm(*given[:4], "sum")} | peers, exact


def matrix_gradient(given: Operands) -> tuple[Contenders, Tensor]:
    """The peers get the transpose, values and all. We keep and check only its pattern."""
    rowptr, col, value, mat, grad = given
    colptr, row, moved = ops.transpose(rowptr.long(), col.long(), value, len(mat))
    assert moved is not None
    peers, exact = _peers_of_product(Operands(colptr.int(), row.int(), moved, grad, mat))
    return {"sparsel": lambda: spmm_transposed(rowptr, col, value, grad, len(mat))} | peers, exact


def value_gradient(given: Operands) -> tuple[Contenders, Tensor]:
    rowptr, col, _, mat, grad = given

    def sampled(matrix: Tensor, left: Tensor, right: Tensor) -> Tensor:
        return torch.sparse.sampled_addmm(matrix, left, right.T, beta=0).values()

    matrix = given.matrix()
    peers: Contenders = {"torch": lambda: sampled(matrix, grad, mat)}
    if _has_cusparse(given):
        peers = {"default": cusparse.sddmm(rowptr, col, grad, mat)}
    exact = sampled(matrix.double(), grad.double(), mat.double())
    return {"sparsel": lambda: sddmm(rowptr, col, grad, mat)} | peers, exact


# A captured graph keeps no pattern, so that gradient is timed with the host's share.
_WORKS = (
    ("SpMM", product, True),
    ("SpMM's gradient of the dense matrix", matrix_gradient, False),
    ("SpMM's gradient of the values", value_gradient, True),
)


def _check(contenders: Contenders, exact: Tensor) -> None:
    for name, run in contenders.items():
        error = (((result := run()) - exact).norm() / exact.norm()).item()
        if not error < _TOLERANCE:
            raise BenchmarkError(f"{name} has a relative error of {error:.1e}")
        result.zero_()  # The algorithms share their output.


def _patterns(bench: Bench) -> Iterator[tuple[str, Tensor, Tensor, int]]:
    with tempfile.TemporaryDirectory() as scratch:
        catalogue = Catalogue(data_directory(), Path(scratch))
        names = GENERATED + [name for name in REAL if name in catalogue.data_files]
        for name in bench.graphs or (["powerlaw-2k"] if bench.is_trial else names):
            pattern = (graph := catalogue.load(name)).pattern()
            arrays = (torch.tensor(each).int() for each in (pattern.indptr, pattern.indices))
            rowptr, col = (each.to(bench.device) for each in arrays)
            yield graph.name, rowptr, col, graph.columns


def report(bench: Bench) -> Iterator[Figure]:
    patterns = list(_patterns(bench))
    for title, prepare, replays in _WORKS:
        print(
            f"\n{title}:\n\n"
            "| Graph | Width | Least possible | sparsel | Best peer | Which | Speed-up (range) |\n"
            "|---|--:|--:|--:|--:|---|--:|"
        )
        ratios = []
        for name, rowptr, col, n in patterns:
            for width in bench.widths or (WIDTHS[:1] if bench.is_trial else WIDTHS):
                shapes = [len(col)], [n, width], [len(rowptr) - 1, width]
                given = Operands(rowptr, col, *(torch.randn(s, device=col.device) for s in shapes))
                contenders, exact = prepare(given)
                _check(contenders, exact)
                is_captured = replays and _has_cusparse(given)
                times = time_in_turn(contenders, bench.device, replays=is_captured)
                ours = times.pop("sparsel")
                best = min(times, key=lambda peer: median(times[peer]))
                ratio, with_range = speed_up(times[best], ours)
                ratios.append(ratio)
                least = sum(each.nbytes for each in given) / bench.bandwidth
                cells = f"{least:.1f} | {median(ours):.1f} | {median(times[best]):.1f} | {best}"
                print(f"| {name} | {width} | {cells} | {with_range} |", flush=True)
                peer = f"cuSPARSE {cusparse.version()}" if _has_cusparse(given) else "torch's CSR"
                yield Figure.of(title, f"speed-up over {peer}", ratios, _TARGET)

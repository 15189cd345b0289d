"""Construction, coalesce, transpose, ind2ptr, ptr2ind and sparse times sparse."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from benchmarks.harness.cases import Case, Comparison, Contender, Group, Work, on_sparsel
from benchmarks.harness.checking import as_scipy
from benchmarks.harness.selection import Selection
from benchmarks.inputs import operands
from benchmarks.inputs.graphs import Graph
from benchmarks.inputs.operands import INDEX_TYPES, Csr
from benchmarks.suites.graph.products import SCIPY

_THEN_SORT = " + sort"
_GROUP = Group(
    "Building and converting matrices",
    (
        Comparison("the faster of SciPy and torch", (SCIPY, "torch")),
        Comparison("SciPy or torch, then a sort", (SCIPY + _THEN_SORT, "torch" + _THEN_SORT)),
    ),
    "operations",
)
_MAX_PRODUCTS = 5 * 10**6


def cases(selection: Selection) -> Iterator[Case]:
    selection.note(
        "Sparse times sparse multiplies a matrix's leading rows, as many as need "
        f"{_MAX_PRODUCTS // 10**6} million products, by the whole matrix."
    )
    for graph in selection.graphs():
        for operation in _OPERATIONS:
            yield case(_GROUP, operation, graph)


def case(group: Group, operation: str, graph: Graph) -> Case:
    ours, forms = _OPERATIONS[operation]
    peers = [
        Contender(peer, partial(prepare, graph, index), f"{form}, {index}")
        for peer, form, prepare, index_types in forms
        for index in index_types
    ]
    sparsel = on_sparsel(partial(ours, graph))
    return Case(group, operation, graph.name, (sparsel, *peers), references=(peers[0],))


@lru_cache(maxsize=1)
def _shuffled(graph: Graph, repeats: bool) -> tuple[Tensor, Tensor]:
    """The entries in random order; with `repeats`, a quarter of them twice."""
    a = operands.matrix(graph)
    count = graph.entries + (graph.entries // 4 if repeats else 0)
    order = operands.permutation(count)
    order = torch.where(order < graph.entries, order, (order - graph.entries) * 4)
    return torch.stack((a.row()[order], a.col[order])), operands.uniform(count)


def _scipy_coo(graph: Graph, index_type: str, repeats: bool) -> Callable[[], sp.coo_array]:
    index, value = _shuffled(graph, repeats)
    row, col = operands.cast(index, index_type).numpy()
    return partial(sp.coo_array, (value.numpy(), (row, col)), (graph.rows, graph.columns))


def _torch_coo(graph: Graph, repeats: bool) -> Callable[[], Tensor]:
    return partial(torch.sparse_coo_tensor, *_shuffled(graph, repeats), (graph.rows, graph.columns))


def _with_rowptr(a: Any) -> Any:
    # The peers return finished CSR matrices, so nothing of ours may be left for later.
    a.csr()
    return a


def _construct(graph: Graph) -> Work:
    from torch_sparse import SparseTensor

    build = partial(
        SparseTensor.from_edge_index, *_shuffled(graph, False), (graph.rows, graph.columns)
    )
    return Work(lambda: _with_rowptr(build()))


def _construct_scipy(graph: Graph, index_type: str) -> Work:
    coo = _scipy_coo(graph, index_type, False)
    return Work(lambda: coo().tocsr())


def _construct_torch(graph: Graph, _index_type: str) -> Work:
    coo = _torch_coo(graph, False)
    return Work(lambda: coo().coalesce().to_sparse_csr())


def _coalesce(graph: Graph) -> Work:
    from torch_sparse import coalesce

    return Work(partial(coalesce, *_shuffled(graph, True), graph.rows, graph.columns))


def _coalesce_scipy(graph: Graph, index_type: str) -> Work:
    # The way through CSR is several times faster than COO's own sum_duplicates.
    coo = _scipy_coo(graph, index_type, True)
    return Work(
        lambda: coo().tocsr().tocoo(copy=False), comparable=lambda a: (np.stack(a.coords), a.data)
    )


def _coalesce_torch(graph: Graph, _index_type: str) -> Work:
    coo = _torch_coo(graph, True)
    return Work(lambda: coo().coalesce(), comparable=lambda a: (a.indices(), a.values()))


def _transpose(graph: Graph) -> Work:
    a = operands.matrix(graph).to_sparse_tensor()
    return Work(lambda copy: _with_rowptr(copy.t()), fresh=lambda: a.copy().clear_cache_())


def _transpose_scipy(graph: Graph, index_type: str) -> Work:
    a = operands.matrix(graph).cast(index=index_type).to_scipy()
    return Work(a.tocsc, comparable=lambda csc: csc.T)


def _transpose_torch(graph: Graph, index_type: str) -> Work:
    a = operands.matrix(graph).cast(index=index_type).to_torch()
    return Work(a.to_sparse_csc, comparable=lambda csc: csc.t())


def _rows(graph: Graph, index_type: str = "int64") -> Tensor:
    return operands.cast(operands.matrix(graph).row(), index_type)


def _ind2ptr(graph: Graph) -> Work:
    return Work(partial(torch.ops.torch_sparse.ind2ptr, _rows(graph), graph.rows))


def _ind2ptr_numpy(graph: Graph, index_type: str) -> Work:
    row = _rows(graph, index_type).numpy()
    return Work(
        lambda: np.bincount(row, minlength=graph.rows).cumsum(),
        comparable=lambda ends: np.insert(ends, 0, 0),
    )


def _ind2ptr_torch(graph: Graph, index_type: str) -> Work:
    convert = partial(torch._convert_indices_from_coo_to_csr, out_int32=index_type == "int32")
    return Work(partial(convert, _rows(graph, index_type), graph.rows))


def _ptr2ind(graph: Graph) -> Work:
    rowptr = operands.matrix(graph).rowptr
    return Work(partial(torch.ops.torch_sparse.ptr2ind, rowptr, graph.entries))


def _ptr2ind_scipy(graph: Graph, index_type: str) -> Work:
    a = operands.matrix(graph).cast(index=index_type).to_scipy()
    return Work(lambda: a.tocoo(copy=False).row)


def _ptr2ind_torch(graph: Graph, index_type: str) -> Work:
    rowptr = operands.cast(operands.matrix(graph).rowptr, index_type)
    return Work(lambda: torch.repeat_interleave(rowptr.diff(), output_size=graph.entries))


def _ptr2ind_torch_coo(graph: Graph, index_type: str) -> Work:
    a = operands.matrix(graph).cast(index=index_type)
    convert = partial(torch._convert_indices_from_csr_to_coo, out_int32=index_type == "int32")
    return Work(lambda: convert(a.rowptr, a.col)[0])


@lru_cache(maxsize=1)
def _factors(graph: Graph) -> tuple[Csr, Csr]:
    left = graph.pattern()
    right = left if graph.rows == graph.columns else left.T.tocsr()
    products = np.diff(right.indptr)[left.indices].cumsum()
    affordable_entries = products.searchsorted(_MAX_PRODUCTS, "right")
    rows = max(1, left.indptr.searchsorted(affordable_entries, "right") - 1)
    return Csr.from_pattern(left[:rows]), Csr.from_pattern(right)


def _spspmm(graph: Graph) -> Work:
    a, b = (factor.to_sparse_tensor() for factor in _factors(graph))
    return Work(lambda: _with_rowptr(a @ b))


def _spspmm_scipy(graph: Graph, index_type: str, sort: bool = False) -> Work:
    a, b = (factor.cast(index=index_type).to_scipy() for factor in _factors(graph))
    return Work(lambda: _sorted(a @ b) if sort else a @ b)


def _spspmm_torch(graph: Graph, index_type: str, sort: bool = False) -> Work:
    a, b = (factor.cast(index=index_type).to_torch() for factor in _factors(graph))
    return Work(lambda: _sorted(as_scipy(a @ b)) if sort else a @ b)


def _sorted(a: sp.csr_array) -> sp.csr_array:
    a.sort_indices()
    return a


# A peer, its form, how to prepare it, and the index types that it takes.
_Form = tuple[str, str, Callable[[Graph, str], Work], tuple[str, ...]]
_INT64 = ("int64",)
_INT32 = ("int32",)

_OPERATIONS: dict[str, tuple[Callable[[Graph], Work], list[_Form]]] = {
    "construct": (
        _construct,
        [
            (SCIPY, "tocsr", _construct_scipy, INDEX_TYPES),
            ("torch", "coalesce", _construct_torch, _INT64),
        ],
    ),
    "coalesce": (
        _coalesce,
        [
            (SCIPY, "tocsr", _coalesce_scipy, INDEX_TYPES),
            ("torch", "coalesce", _coalesce_torch, _INT64),
        ],
    ),
    "transpose": (
        _transpose,
        [
            (SCIPY, "tocsc", _transpose_scipy, INDEX_TYPES),
            ("torch", "to_sparse_csc", _transpose_torch, INDEX_TYPES),
        ],
    ),
    "ind2ptr": (
        _ind2ptr,
        [
            (SCIPY, "NumPy's bincount", _ind2ptr_numpy, _INT64),
            ("torch", "coo_to_csr", _ind2ptr_torch, INDEX_TYPES),
        ],
    ),
    "ptr2ind": (
        _ptr2ind,
        [
            (SCIPY, "tocoo", _ptr2ind_scipy, INDEX_TYPES),
            ("torch", "repeat_interleave", _ptr2ind_torch, INDEX_TYPES),
            ("torch", "csr_to_coo", _ptr2ind_torch_coo, INDEX_TYPES),
        ],
    ),
    "sparse times sparse": (
        _spspmm,
        [
            (SCIPY, "CSR", _spspmm_scipy, INDEX_TYPES),
            ("torch", "CSR", _spspmm_torch, INDEX_TYPES),
            (SCIPY + _THEN_SORT, "CSR", partial(_spspmm_scipy, sort=True), _INT32),
            ("torch" + _THEN_SORT, "CSR", partial(_spspmm_torch, sort=True), _INT32),
        ],
    ),
}

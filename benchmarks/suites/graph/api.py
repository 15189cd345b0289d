"""The public API of torch_sparse in four float types, against the original."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

import torch

from benchmarks.harness.cases import (
    ORIGINAL,
    Case,
    Contender,
    Group,
    Process,
    Work,
    against,
    both_sides,
)
from benchmarks.harness.selection import Selection
from benchmarks.inputs import operands
from benchmarks.inputs.graphs import Graph

_GROUP = Group("Every call of the API", (against(ORIGINAL),), "slower calls")
_DTYPES = ("float32", "float64", "float16", "bfloat16")
_SCIPY_DTYPES = ("float32", "float64")
_SMALL = 256

# Each call is its own label, over the names in `_inputs`. `a` is a new clone every time, so
# nothing is cached from one call to the next.
CALLS = (
    # Construction
    "SparseTensor(row, None, col, value, (m, n))",
    "SparseTensor(None, rowptr, col, value, (m, n), True, True)",
    "SparseTensor.from_edge_index(shuffled, value, (m, n))",
    "SparseTensor.from_storage(SparseStorage(row, None, col, value))",
    "SparseTensor.from_dense(dense)",
    "SparseTensor.from_torch_sparse_coo_tensor(torch_coo)",
    "SparseTensor.from_torch_sparse_csr_tensor(torch_csr)",
    "SparseTensor.from_scipy(scipy_csr)",
    "SparseTensor.eye(m, dtype=dtype, fill_cache=True)",
    # Data and caches
    "a.coo(), a.csr()",
    "a.csc()",
    "a.fill_cache_().clear_cache_()",
    "a.storage.rowcount(), a.storage.colcount()",
    "a.storage.colptr()",
    "a.storage.csr2csc(), a.storage.csc2csr()",
    "a.set_value(value, 'csc')",
    "a.set_value_(value, 'coo')",
    "a.fill_value(2.0, dtype), a.fill_value_(2.0, dtype)",
    "a.copy(), a.detach(), a.detach_(), a.requires_grad_()",
    "a.clone()",
    "a.is_coalesced()",
    "repeated.coalesce()",
    "repeated.coalesce('max')",
    "a.to_symmetric()",
    "a == twin",
    # Shape
    "a.sizes(), a.size(0), a.dim(), a.nnz(), a.numel(), a.sparse_sizes(), a.sparse_size(1)",
    "a.density(), a.sparsity(), a.avg_row_length(), a.avg_col_length(), a.is_quadratic()",
    "a.has_value(), a.requires_grad(), a.is_floating_point(), a.is_cuda(), a.is_shared()",
    "a.sparse_resize((m + 1, n + 1))",
    "a.sparse_reshape(1, m * n)",
    "a.bandwidth(), a.avg_bandwidth(), a.bandwidth_proportion(100)",
    "a.is_symmetric()",
    "a.reverse_cuthill_mckee()[0].nnz()",
    # Types and placement
    "a.to(a.dtype()), a.cpu(), a.to_device(a.device()), a.device_as(x), a.type_as(x)",
    "a.half(), a.bfloat16(), a.float(), a.double(), a.type(dtype)",
    "a.bool(), a.byte(), a.char(), a.short(), a.int(), a.long()",
    "a.share_memory_()",
    # Export
    "corner.to_dense()",
    "a.to_torch_sparse_coo_tensor()",
    "a.to_torch_sparse_csr_tensor()",
    "a.to_torch_sparse_csc_tensor()",
    "a.to_scipy('csr')",
    "a.to_scipy('csc')",
    # Selection
    "a.t()",
    "a.narrow(0, 1, m // 2)",
    "a.narrow(1, 1, n // 2)",
    "blocks.__narrow_diag__((m, n), (m, n))",
    "a.select(0, 1)",
    "a.select(1, 1)",
    "a.index_select(0, rows)",
    "a.index_select(1, columns)",
    "a.index_select_nnz(entries, 'coo')",
    "a.masked_select(0, row_mask)",
    "a.masked_select(1, column_mask)",
    "a.masked_select_nnz(entry_mask, 'coo')",
    "a[rows, columns]",
    "a.permute(order)",
    "cat([a, b], 0)",
    "cat([a, b], 1)",
    "cat([a, b], (0, 1))",
    # Diagonals
    "a.remove_diag()",
    "a.set_diag(per_row[:, 0])",
    "a.fill_diag(2.0)",
    "a.get_diag()",
    # Arithmetic
    "a.add(per_row)",
    "a.add_(per_column)",
    "a + b",
    "a.mul(per_column)",
    "a.mul_(per_row)",
    "a * b",
    "a.add_nnz(value, 'coo'), a.mul_nnz(value, 'coo')",
    "a.add_nnz_(value, 'coo').mul_nnz_(value, 'coo')",
    *(f"a.{reduce}({dim})" for reduce in ("sum", "mean", "min", "max") for dim in ("", 0, 1)),
    # Products
    "a @ x",
    "a.spmm(batch)",
    *(f"a.matmul(x, '{reduce}')" for reduce in ("mean", "min", "max")),
    "top.spspmm(b)",
    # Index and value pairs
    "coalesce(shuffled, value, m, n)",
    "transpose(index, value, m, n)",
    "eye(m, dtype)",
    "spmm(index, value, m, n, x)",
    "spspmm(*top_pair, index, value, top.size(0), m, n)",
    "spadd(index, value, shuffled, value, m, n)",
    "to_torch_sparse(index, value, m, n)",
    "from_torch_sparse(torch_coo)",
    "to_scipy(index, value, m, n)",
    "from_scipy(scipy_csr)",
)


def cases(selection: Selection) -> Iterator[Case]:
    for graph in selection.square_graphs(["powerlaw-100k"]):
        if graph.rows < 2:
            selection.note(f"{graph.name} is left out: the calls need two rows.")
            continue
        selection.note(f"The matrix is {graph.name}.")
        for dtype in _DTYPES[:1] if selection.quick else _DTYPES:
            for code in CALLS:
                if dtype in _SCIPY_DTYPES or "scipy" not in code:
                    yield _case(code, graph, dtype)


def _case(code: str, graph: Graph, dtype: str) -> Case:
    _, reference = contenders = both_sides(partial(_evaluate, code, graph, dtype, dtype))
    if dtype not in _SCIPY_DTYPES:
        # The original sums half types in their own precision, and lacks some calls for them.
        widened = partial(_evaluate, code, graph, dtype, "float32")
        reference = Contender(ORIGINAL, widened, "float32", Process.ORIGINAL)
    tolerance = operands.tolerance(dtype)
    return Case(_GROUP, code, graph.name, contenders, (reference,), dtype, tolerance)


def _evaluate(code: str, graph: Graph, rounded_to: str, dtype: str) -> Work:
    names = _inputs(graph, rounded_to, dtype)
    return Work(eval(f"lambda a: ({code})", names), fresh=names["twin"].clone)


@lru_cache(maxsize=2)
def _inputs(graph: Graph, rounded_to: str, dtype: str) -> dict[str, Any]:
    import torch_sparse

    def numbers(*shape: int) -> torch.Tensor:
        return operands.cast(operands.cast(operands.uniform(*shape, seed=1), rounded_to), dtype)

    def build(row: torch.Tensor, col: torch.Tensor) -> Any:
        return torch_sparse.SparseTensor(row, None, col, numbers(len(row)), (m, n))

    csr = operands.matrix(graph).cast(rounded_to).cast(dtype)
    m, n = csr.shape
    row, col = csr.row(), csr.col
    index = torch.stack((row, col))
    a, b = csr.to_sparse_tensor(), build(col, row)
    order, entry_order = operands.permutation(m), operands.permutation(graph.entries)
    top = a[: min(m, _SMALL)]
    corner = top[:, : min(n, 16 * _SMALL)]
    return {
        **{name: getattr(torch_sparse, name) for name in torch_sparse.__all__},
        "m": m,
        "n": n,
        "dtype": csr.value.dtype,
        "rowptr": csr.rowptr,
        "row": row,
        "col": col,
        "value": csr.value,
        "index": index,
        "shuffled": index[:, entry_order],
        "twin": a,
        "b": b,
        "repeated": build(row, col // 64),
        "blocks": torch_sparse.cat([a, b], (0, 1)),
        "top": top,
        "top_pair": (torch.stack(top.coo()[:2]), top.storage.value()),
        "corner": corner,
        "dense": corner.to_dense(),
        "torch_coo": torch.sparse_coo_tensor(index, csr.value, (m, n)).coalesce(),
        "torch_csr": csr.to_torch(),
        "scipy_csr": csr.to_scipy() if dtype in _SCIPY_DTYPES else None,
        "order": order,
        "rows": order[: m // 2],
        "columns": order[m // 2 :],
        "entries": entry_order[: graph.entries // 2].sort().values,
        "row_mask": order % 2 == 0,
        "column_mask": order % 2 == 1,
        "entry_mask": entry_order % 2 == 0,
        "per_row": numbers(m, 1),
        "per_column": numbers(1, n),
        "x": numbers(n, 16),
        "batch": numbers(2, n, 8),
    }

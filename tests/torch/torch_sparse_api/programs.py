"""Small programs that must give the same result eagerly, as TorchScript and compiled.

Each takes a 3 x 4 matrix and a dense [4, 2] tensor, and returns a list of tensors.
"""

# TorchScript has no starred literals.
# ruff: noqa: RUF005

import torch
from torch import Tensor

import torch_sparse as ts
from torch_sparse import SparseStorage, SparseTensor
from torch_sparse.matmul import spmm_max, spmm_min


def parts(matrices: list[SparseTensor]) -> list[Tensor]:
    out: list[Tensor] = []
    for matrix in matrices:
        row, col, value = matrix.coo()
        out += [row, col] if value is None else [row, col, value]
    return out


def products(a: SparseTensor, x: Tensor) -> list[Tensor]:
    out = [ts.matmul(a, x, reduce) for reduce in ["sum", "mean", "min", "max"]]
    return out + [spmm_min(a, x)[1], spmm_max(a, x)[1], ts.matmul(ts.matmul(ts.t(a), a), x)]


def construction(a: SparseTensor, x: Tensor) -> list[Tensor]:
    row, col, value = a.coo()
    assert value is not None
    row, col, value = row.flip(0), col.flip(0), value.flip(0)
    storage = SparseStorage(row=row, col=col, value=value)
    built = [
        SparseTensor(row=row, col=col, value=value, sparse_sizes=(3, 4)),
        SparseTensor(row=row, col=col, value=value),
        SparseTensor(rowptr=a.storage.rowptr(), col=a.storage.col(), sparse_sizes=(None, 4)),
        a.from_edge_index(torch.stack([row, col]), value),
        a.from_storage(storage),
        a.from_dense(a.to_dense()),
        a.eye(3, 4, dtype=x.dtype),
    ]
    return [ts.matmul(matrix, x) for matrix in built]


def normalisation(a: SparseTensor, x: Tensor) -> list[Tensor]:
    a = ts.fill_diag(a.sparse_resize((4, 4)), 2.0)
    scale = ts.sum(a, dim=1).pow(-0.5)
    a = ts.mul(ts.mul(a, scale.view(-1, 1)), scale.view(1, -1))
    return [ts.matmul(a, x)]


def reductions(a: SparseTensor, x: Tensor) -> list[Tensor]:
    counts = ts.sum(a.set_value(None), 0)
    return [ts.sum(a), ts.sum(a, 0), ts.mean(a, 1), ts.min(a, 0), ts.max(a), counts, ts.get_diag(a)]


def selection(a: SparseTensor, x: Tensor) -> list[Tensor]:
    picks = torch.tensor([2, -3, 2])
    return parts(
        [
            ts.narrow(a, 0, 1, 2),
            ts.select(a, 1, -1),
            ts.index_select(a, 0, picks),
            ts.index_select(a, 1, picks),
            ts.index_select_nnz(a, picks, "csc"),
            ts.masked_select(a, 0, picks > 0),
            ts.masked_select(a, 1, torch.arange(4) != 1),
            ts.masked_select_nnz(a, a.storage.col() > 0, "coo"),
            ts.permute(ts.narrow(a, 1, 0, 3), picks),
            ts.remove_diag(a),
            ts.set_diag(a, x[:3, 0], 1),
        ]
    )


def arithmetic(a: SparseTensor, x: Tensor) -> list[Tensor]:
    return parts(
        [
            ts.add(a, ts.t(a)),
            ts.mul(a, ts.t(a)),
            ts.add(a, x[:3, :1]),
            ts.mul(a, 2),
            ts.mul(a, 0.1),
            ts.add_(a.clone(), a),
            ts.mul_(a.clone(), x[:3, :1]),
            ts.mul_nnz(a, torch.arange(5), "csc"),
        ]
    )


def rearrangement(a: SparseTensor, x: Tensor) -> list[Tensor]:
    colptr, row, _ = a.csc()
    return [colptr, row] + parts(
        [
            ts.cat([a, a], 0),
            ts.cat([a, a], 1),
            ts.cat([a, a], (0, 1)),
            ts.cat([a, a], [0, 1]),
            a.to_symmetric().coalesce("max"),
            a.sparse_reshape(-1, 2),
            a.sparse_resize((2, 2)),
            a.copy().fill_cache_().clear_cache_().detach().float(),
        ]
    )


def pairs(a: SparseTensor, x: Tensor) -> list[Tensor]:
    row, col, value = a.coo()
    assert value is not None
    index = torch.stack([row.flip(0), col])
    out = [ts.spmm(index, value, 3, 4, x)]
    for new_index, new_value in [
        ts.coalesce(index, value, 3, 4),
        ts.transpose(index, value, 3, 4),
        ts.spadd(index, value, index, value, 3, 4),
        ts.spspmm(index, value, index.flip(0), value, 3, 4, 3),
    ]:
        assert new_value is not None
        out += [new_index, new_value]
    return out


PROGRAMS = [
    products,
    construction,
    normalisation,
    reductions,
    selection,
    arithmetic,
    rearrangement,
    pairs,
]

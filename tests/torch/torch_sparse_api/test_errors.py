"""Bad arguments get an error that names the argument and the value, and change nothing."""

import operator
import re

import pytest
import torch

import torch_sparse as ts
from tests.torch.torch_sparse_api.matrices import example, ids
from torch_sparse import SparseStorage, SparseTensor

INDEX = torch.tensor([[0, 1], [1, 2]])
ONES = torch.ones(2)


def meta(*shape, dtype=torch.float64):
    return torch.empty(shape, dtype=dtype, device="meta")


def build(**changes):
    return SparseStorage(**{"row": INDEX[0], "col": INDEX[1], **changes})


def featured(a, width=2):
    return a.set_value(torch.ones(5, width), "coo")


# (the argument, its value as the message gives it, the call on a 3 x 4 matrix of 5 entries)
BAD_VALUES = [
    ("col", "None", lambda a: build(col=None)),
    ("row or rowptr", "None", lambda a: build(row=None)),
    ("col", "torch.int32", lambda a: build(col=INDEX[1].int())),
    ("row", "[2, 2]", lambda a: build(row=INDEX)),
    ("row", "[3]", lambda a: build(row=ids(0, 1, 2))),
    ("row", "meta", lambda a: build(row=meta(2, dtype=torch.int64))),
    ("value", "[3]", lambda a: build(value=torch.ones(3))),
    ("value", "[]", lambda a: build(value=torch.tensor(1))),
    ("value", "torch.sparse_coo", lambda a: build(value=ONES.to_sparse())),
    ("sparse_sizes", "3", lambda a: build(sparse_sizes=3)),
    ("sparse_sizes[1]", "-1", lambda a: build(sparse_sizes=(2, -1))),
    ("sparse_sizes[0]", str(2**63), lambda a: build(sparse_sizes=(2**63, 3))),
    ("rowptr", "[0]", lambda a: build(row=None, rowptr=ids())),
    ("rowptr", "0 to 3", lambda a: build(row=None, rowptr=ids(0, 3), is_sorted=True)),
    ("rowptr", "1 after 2", lambda a: build(row=None, rowptr=ids(0, 2, 1, 2), is_sorted=True)),
    ("rowptr", "[2]", lambda a: build(rowptr=ids(0, 2), sparse_sizes=(2, 3))),
    ("colptr", "0 to 9", lambda a: build(colptr=ids(0, 0, 1, 9))),
    ("rowcount", "[1]", lambda a: build(rowcount=ids(2))),
    ("csr2csc", "torch.float32", lambda a: build(csr2csc=ONES)),
    ("edge_index", "[3, 2]", lambda a: SparseTensor.from_edge_index(torch.zeros(3, 2).long())),
    ("mat", "[2]", lambda a: SparseTensor.from_dense(ONES)),
    ("mat", "torch.strided", lambda a: SparseTensor.from_torch_sparse_csr_tensor(INDEX)),
    ("mat", "[2]", lambda a: SparseTensor.from_torch_sparse_coo_tensor(ONES.to_sparse())),
    ("M", "-1", lambda a: SparseTensor.eye(-1)),
    ("value", "meta", lambda a: a.set_value_(meta(5), "coo")),
    ("layout", "'dense'", lambda a: a.set_value_(torch.ones(5), "dense")),
    ("reduce", "'median'", lambda a: a.coalesce("median")),
    ("reduce", "'mul'", lambda a: a.matmul(torch.ones(4, 1), "mul")),
    ("num_cols", "5 and 5", lambda a: a.sparse_reshape(5, 5)),
    ("num_cols", "-1 and -1", lambda a: a.sparse_reshape(-1, -1)),
    ("other", "[4]", lambda a: a @ torch.ones(4)),
    ("other", "torch.bool", lambda a: a @ torch.ones(4, 1).bool()),
    ("other", "torch.complex64", lambda a: a @ torch.ones(4, 1).cfloat()),
    ("other", "meta", lambda a: a @ meta(4, 1)),
    ("other", "[3, 4]", lambda a: a @ a),
    ("src", "[3, 4, 2]", lambda a: featured(a) @ torch.ones(4, 1)),
    ("other", "[3, 4]", lambda a: a.mul_(torch.ones(3, 4))),
    ("other", "[3]", lambda a: a.add_(torch.ones(3))),
    ("other", "[3, 1, 2]", lambda a: a * torch.ones(3, 1, 2)),
    ("other", "[3, 1, 3]", lambda a: featured(a) * torch.ones(3, 1, 3)),
    ("other", "meta", lambda a: a.add_(a.to("meta"))),
    ("other", "[3]", lambda a: featured(a) + featured(a, 3)),
    ("other", "none", lambda a: a * a.set_value(None)),
    ("other", "duplicates", lambda a: a * a.index_select_nnz(ids(0, 0), "coo")),
    ("other", "torch.float32", lambda a: operator.imul(a.long(), 0.5)),
    ("other", "[4]", lambda a: a.mul_nnz_(torch.ones(4), "coo")),
    ("other", "[5, 1]", lambda a: a.mul_nnz(torch.ones(5, 1), "coo")),
    ("idx", "torch.float32", lambda a: a[ONES]),
    ("idx", "[2, 2]", lambda a: a[INDEX]),
    ("index", "2", lambda a: a[::2]),
    ("mask", "torch.int64", lambda a: a.masked_select_nnz(ids(1, 0, 1, 0, 1), "coo")),
    ("length", "-1", lambda a: a.narrow(0, 0, -1)),
    ("src", "[3, 4]", lambda a: a.permute(ids(0, 1, 2))),
    ("src", "[3, 4]", lambda a: a.reverse_cuthill_mckee()),
    ("src", "[3, 4]", lambda a: a.reverse_cuthill_mckee(is_symmetric=False)),
    ("src", "[3, 4]", lambda a: a.reverse_cuthill_mckee(is_symmetric=True)),
    ("values", "[2]", lambda a: a.set_diag(ONES)),
    ("src", "none", lambda a: a[1].max()),
    ("src", "torch.int64", lambda a: a.long().mean()),
    ("tensors", "none", lambda a: ts.cat([], 0)),
    ("tensors", "[2]", lambda a: ts.cat([a, featured(a)], 0)),
    ("tensors[1]", "other places", lambda a: ts.cat([featured(a), featured(a[[2, 1, 0]])], 2)),
    ("dim", "[0, 2]", lambda a: ts.cat([a, a], (0, 2))),
    ("value", "torch.bfloat16", lambda a: a.bfloat16().to_scipy("coo")),
    ("op", "'any'", lambda a: ts.coalesce(INDEX, ONES, 2, 3, "any")),
    ("index", "torch.float32", lambda a: ts.coalesce(INDEX.float(), ONES, 2, 3)),
    ("matrix", "[2, 1]", lambda a: ts.spmm(INDEX, ONES, 2, 3, torch.ones(2, 1))),
    ("valueB", "[3]", lambda a: ts.spadd(INDEX, ONES, INDEX, torch.ones(3), 2, 3)),
]
OUT_OF_RANGE = [
    ("row", "-1", lambda a: build(row=ids(-1, 0))),
    ("row", "1", lambda a: build(sparse_sizes=(1, 3))),
    ("idx", "3", lambda a: a[3]),
    ("idx", "-5", lambda a: a[:, [-5]]),
    ("idx", "5", lambda a: a.index_select_nnz(ids(5), "coo")),
    ("perm", "3", lambda a: a[:, :3].permute(ids(3))),
    ("mask", "[2]", lambda a: a[ONES.bool()]),
    ("index", "3", lambda a: a[0, 0, 0]),
    ("start and length", "2 and 3", lambda a: a.narrow(1, 2, 3)),
    ("dim", "2", lambda a: a.sum(2)),
    ("dim", "-3", lambda a: a.index_select(-3, ids(0))),
    ("index[1]", "2", lambda a: ts.to_torch_sparse(INDEX, ONES, 2, 2)),
    ("indexB[0]", "1", lambda a: ts.spspmm(INDEX * 0, ONES, INDEX, ONES, 1, 1, 3)),
]
WRONG_TYPES = [
    ("row", "list", lambda a: build(row=[0, 1])),
    ("sparse_sizes[0]", "2.5", lambda a: build(sparse_sizes=(2.5, 3))),
    ("storage", "SparseTensor", lambda a: SparseTensor.from_storage(a)),
    ("mat", "Tensor", lambda a: SparseTensor.from_scipy(INDEX)),
    ("src", "Tensor", lambda a: ts.matmul(INDEX, INDEX)),
    ("other", "int", lambda a: a @ 2),
    ("other", "str", lambda a: a + "1"),
    ("other", "SparseTensor", lambda a: a / a),
    ("index", "None", lambda a: a[None]),
    ("index", "1.5", lambda a: a[1.5]),
    ("k", "0.5", lambda a: a.set_diag(k=0.5)),
    ("tensors", "SparseTensor", lambda a: ts.cat(a, 0)),
]


@pytest.mark.parametrize(
    ("kind", "argument", "value", "call"),
    [(ValueError, *case) for case in BAD_VALUES]
    + [(IndexError, *case) for case in OUT_OF_RANGE]
    + [(TypeError, *case) for case in WRONG_TYPES],
)
def test_refusal(kind, argument, value, call):
    a = example()
    with pytest.raises(kind, match=f"{re.escape(argument)} .*got .*{re.escape(value)}") as caught:
        call(a)
    assert isinstance(caught.value, AssertionError), "what programs for the original catch"
    assert a == example()


def test_sparse_products_only_sum():
    with pytest.raises(NotImplementedError, match=r"reduce .*'max'"):
        example().matmul(example().t(), "max")

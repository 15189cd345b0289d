"""torch.ops.torch_sparse."""

import pytest
import torch

import torch_sparse
from tests.torch.torch_sparse_api.matrices import example, ids, whole_numbers

OPS = torch.ops.torch_sparse


def arguments(name):
    a = example()
    rowptr, col, value = a.csr()
    csr = (rowptr, col, value.requires_grad_())
    x = whole_numbers(4, 2).requires_grad_()
    return {
        "ind2ptr": (a.storage.row(), 3),
        "ptr2ind": (rowptr, 5),
        "non_diag_mask": (ids(0, 2), ids(2, 0), 3, 4, 0),
        "spmm_sum": (None, *csr, None, None, x),
        "spmm_mean": (None, *csr, None, None, None, x),
        "spmm_min": (*csr, x),
        "spmm_max": (*csr, x),
    }[name]


SCHEMAS = [
    "cuda_version() -> int _0",
    "ind2ptr(Tensor _0, int _1) -> Tensor _0",
    "ptr2ind(Tensor _0, int _1) -> Tensor _0",
    "non_diag_mask(Tensor _0, Tensor _1, int _2, int _3, int _4) -> Tensor _0",
    "spmm_sum(Tensor? _0, Tensor _1, Tensor _2, Tensor? _3, Tensor? _4, Tensor? _5, Tensor _6)"
    " -> Tensor _0",
    "spmm_mean(Tensor? _0, Tensor _1, Tensor _2, Tensor? _3, Tensor? _4, Tensor? _5, Tensor? _6,"
    " Tensor _7) -> Tensor _0",
    "spmm_min(Tensor _0, Tensor _1, Tensor? _2, Tensor _3) -> (Tensor _0, Tensor _1)",
    "spmm_max(Tensor _0, Tensor _1, Tensor? _2, Tensor _3) -> (Tensor _0, Tensor _1)",
]
NAMES = [schema.partition("(")[0] for schema in SCHEMAS]


def test_schemas():
    found = [str(getattr(OPS, name).default._schema) for name in NAMES]
    assert found == [f"torch_sparse::{schema}" for schema in SCHEMAS]


def test_index_operators():
    assert OPS.ind2ptr(*arguments("ind2ptr")).tolist() == [0, 2, 2, 5]
    assert OPS.ptr2ind(*arguments("ptr2ind")).tolist() == [0, 0, 2, 2, 2]
    mask = OPS.non_diag_mask(*arguments("non_diag_mask"))
    assert mask.tolist() == [False, True, False, True, False]


def test_cuda_version_follows_the_back_end():
    assert (OPS.cuda_version() == -1) == (torch_sparse.backend_name("cuda") != "gpu")


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
def test_spmm_needs_no_hints(reduce):
    given = arguments(f"spmm_{reduce}")
    out = getattr(OPS, f"spmm_{reduce}")(*given)
    out = out[0] if isinstance(out, tuple) else out
    x = given[-1]
    expected = example().matmul(x, reduce)
    torch.testing.assert_close(out, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (out, expected)))


@pytest.mark.parametrize("name", NAMES[1:])
def test_opcheck(name):
    results = torch.library.opcheck(getattr(OPS, name).default, arguments(name))
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    "call",
    [
        lambda: OPS.ind2ptr(ids(0, 3), 3),
        lambda: OPS.ind2ptr(ids(1, 0), 3),
        lambda: OPS.ptr2ind(ids(0, 9), 3),
        lambda: OPS.non_diag_mask(ids(7), ids(0), 2, 2, 0),
        lambda: OPS.spmm_sum(None, ids(0, 1), ids(-1), None, None, None, torch.ones(2, 1)),
        lambda: OPS.spmm_max(ids(0, 1), ids(2), None, torch.ones(2, 1)),
        lambda: OPS.spmm_min(ids(0, 5), ids(0), None, torch.ones(2, 1)),
    ],
)
def test_bad_ids_are_refused(call):
    with pytest.raises((IndexError, ValueError), match=r"ind|ptr|row|col"):
        call()

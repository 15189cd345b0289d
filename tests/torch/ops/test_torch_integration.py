import pytest
import torch

from sparsel._ops.graph import ops
from tests.torch.ops.cases import DEVICE, assert_same, check_views, expanded, ids, strided, tensor

ROWPTR, ROW, COL = ids([0, 1, 1, 3]), ids([0, 2, 2]), ids([2, 0, 1])
VALUE, MAT = tensor([1.0, 2.0, 3.0]), torch.arange(6.0, device=DEVICE).view(3, 2)
ARG = ids([[0, 0], [3, 3], [2, 2]])
MATRIX = ROWPTR, COL, VALUE

SAMPLES = {
    "spmm": (*MATRIX, None, MAT, 0),
    "spmm_with_arg": (*MATRIX, MAT, 3),
    "spmm_transposed": (*MATRIX, MAT, 3),
    "spmm_grads": (*MATRIX, MAT, MAT, 3, 1),
    "segment_reduce": (COL, MAT, 4, 3),
    "sddmm": (ROWPTR, COL, MAT, MAT),
    "extreme_value_grad": (COL, ARG, MAT, MAT),
    "extreme_mat_grad": (COL, VALUE, ARG, MAT, 3),
    "extreme_mat_grad_by_column": (ids([0, 1, 2, 3]), ids([1, 2, 0]), VALUE, ARG, MAT),
    "ind2ptr": (ROW, 3),
    "ptr2ind": (ROWPTR, 3),
    "survey": (ROW, COL),
    "sort_coo": (COL, ROW, VALUE, False, 3, 3),
    "group_coo": (ROW, ROW, None, True, 3, 3),
    "transpose": (ROWPTR, COL, None, True, 3, True),
    "select_rows": (*MATRIX, False, ROW),
    "filter_entries": (ROW, COL, None, False, VALUE > 1),
    "set_diag": (ROWPTR, COL, None, True, 3, 1),
    "non_diag_mask": (ROW, COL, 3, 3, 0),
    "spspmm": (*MATRIX, *MATRIX, 3),
    "spspmm_sampled": (ROWPTR, COL, *MATRIX, *MATRIX, 3),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_shapes_match_the_kernels(name):
    operator = getattr(torch.ops.sparsel, name).default
    results = torch.library.opcheck(
        operator, SAMPLES[name], test_utils=["test_schema", "test_faketensor"]
    )
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("view", [strided, expanded])
@pytest.mark.parametrize("name", SAMPLES)
def test_a_view_of_any_argument_gives_what_its_copy_does(name, view):
    check_views(getattr(torch.ops.sparsel, name), SAMPLES[name], view)


def pipeline(row: torch.Tensor, col: torch.Tensor, value: torch.Tensor, mat: torch.Tensor):
    row, col, merged = ops.coalesce(row, col, value, 3, 3, "sum")
    rowptr, col, merged = ops.set_diag(ops.ind2ptr(row, 3), col, merged, value, 3, 0)
    rowptr, col, merged = ops.spspmm(rowptr, col, merged, rowptr, col, merged, 3)
    return ops.spmm(rowptr, col, merged, ops.spmm(rowptr, col, None, mat, "max"), "mean")


@pytest.mark.parametrize(
    "transform",
    # Torch 2.16 has no torch.jit.script, and runs the other tests.
    [
        lambda f: torch.jit.script(f),
        lambda f: torch.compile(f, fullgraph=True, backend="aot_eager"),
    ],
    ids=["script", "compile"],
)
def test_a_pipeline_and_its_gradients(transform):
    results = []
    for function in (pipeline, transform(pipeline)):
        leaves = VALUE.clone().requires_grad_(), MAT.clone().requires_grad_()
        out = function(ROW, COL, *leaves)
        results.append((out, *torch.autograd.grad(out.sum(), leaves)))
    torch.testing.assert_close(*results)


def test_inference_mode():
    with torch.inference_mode():
        out = pipeline(ROW.clone(), COL.clone(), VALUE.clone(), MAT.clone())
    assert_same(out, pipeline(ROW, COL, VALUE, MAT))

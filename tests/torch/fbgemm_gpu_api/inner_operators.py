"""The supplied operators, where FBGEMM's CPU build is no oracle."""

import pytest
import torch

from tests.torch.fbgemm_gpu_api.operator_calls import CALLS, call_of, offsets_of

ops, t = torch.ops.fbgemm, torch.tensor
NOT_COMPILED = {"is_uvm_tensor"}  # A graph cannot hold its result.
UNIQUE = (
    t([0, 0, 10, 15]),
    t([0, 2, 2, 3]),
    offsets_of([2, 1, 0, 3, 2, 2]),
    t([7, 2, 7, 9, 2, 0, 2, 80, 2, 2]),
)
OTHER_CALLS = {
    "jagged_unique_indices": UNIQUE,
    "FloatToFP8RowwiseQuantized": (torch.randn(3, 7), True),
    "FP8RowwiseQuantizedToFloat": (ops.FloatToFP8RowwiseQuantized(torch.randn(3, 8), True), True),
}


@pytest.mark.parametrize("name", sorted({*CALLS, *OTHER_CALLS} - NOT_COMPILED))
def test_shapes_and_gradients_under_the_compiler(name):
    arguments = OTHER_CALLS.get(name) or call_of(name, 3)
    checks = ["test_faketensor", "test_autograd_registration", "test_aot_dispatch_dynamic"]
    torch.library.opcheck(getattr(ops, name).default, arguments, test_utils=checks)


def test_regrouping_has_second_derivatives_and_a_zero_gradient_for_what_it_leaves_out():
    def regroup(matrix):
        return ops.regroup_keyed_tensor([matrix], [["a", "b", "c"]], [[1, 2, 1]], [["c", "a", "c"]])

    matrix = torch.randn(2, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.grad(regroup(matrix)[0].sum(), matrix)[0].tolist() == [[1, 0, 0, 2]] * 2
    assert torch.autograd.gradgradcheck(lambda each: regroup(each)[0] ** 2, matrix)


def test_unique_ids_are_spread_over_their_tables_bags():
    """Two features share the first table, and the last table takes an id past its end."""
    lengths, offsets, ids, places = ops.jagged_unique_indices(*UNIQUE)
    assert (lengths.tolist(), offsets.tolist()) == ([1] * 6, list(range(7)))
    assert ids.tolist() == [0, 2, 7, 9, 2, 80]
    assert places.tolist() == [2, 1, 2, 3, 1, 0, 4, 5, 4, 4]
    uneven = ops.jagged_unique_indices(t([0, 9]), t([0, 1]), t([0, 0, 0, 5]), t([4, 3, 2, 1, 1]))
    assert uneven[0].tolist() == [2, 1, 1]
    empty = ops.jagged_unique_indices(t([0, 9]), t([0, 1]), t([0, 0]), t([0])[:0])
    assert [each.tolist() for each in empty] == [[0], [0, 0], [], []]


@pytest.mark.parametrize(("is_forward", "bits"), [(True, 3), (False, 2)])
def test_fp8_rows_are_scaled_to_fill_the_format(is_forward, bits):
    rows = torch.randn(5, 30) * t([[1e-9], [1e-3], [0], [1], [1e9]])
    coded = ops.FloatToFP8RowwiseQuantized(rows, is_forward)
    assert coded.shape == (5, 40)
    back, largest = ops.FP8RowwiseQuantizedToFloat(coded, is_forward), rows.abs().amax(1, True)
    assert not back[:, 30:].any()
    assert ((back[:, :30] - rows).abs() <= rows.abs() / 2 ** (bits + 1) + largest / 2**17).all()
    torch.testing.assert_close(back.abs().amax(1, True), largest, atol=0, rtol=1e-6)
    assert ops.FP8RowwiseQuantizedToFloat(coded, is_forward, 5).dtype == torch.bfloat16


def test_bucketizing_takes_a_row_of_block_counts():
    """TorchRec's row-wise managed collision passes them so."""
    results = ops.block_bucketize_sparse_features_inference(
        *(t([2, 1]), t([1, 7, 12]), False, False, t([5, 5]), 2),
        total_num_blocks=t([[4, 4]]),
        return_bucket_mapping=True,
    )
    given = [each.tolist() for each in results if each is not None]
    assert given == [[2, 0, 0, 1], [1, 7, 2], [0, 0, 1]]


ONES = torch.ones(2, 3)
REFUSED = [
    ("kt_regroup_arguments", (ONES, [["a"]], [[3]], [["b"]]), "holds 'b', which is not in keys"),
    ("regroup_keyed_tensor", ([ONES], [["a"]], [[4]], [["a"]]), r"permutes\[0\] is .* outside"),
    ("regroup_keyed_tensor", ([ONES, ONES[:1]], [["a"], []], [[3], []], [["a"]]), "one height"),
    ("group_index_select_dim0", ([ONES], [t([2])]), "out of range"),
    ("group_index_select_dim0", ([ONES], []), "1 inputs, but 0 lists"),
    ("jagged_index_select_2d_forward_v2", (ONES, t([1]), t([2]), t([2])), r"indices\[0\] is 1"),
    ("jagged_index_select_2d_forward_v2", (ONES, t([0]), t([2]), t([3])), "running sums"),
    ("jagged_unique_indices", (*UNIQUE[:3], UNIQUE[3] + 1), r"indices\[3\] is 10, outside"),
    ("jagged_unique_indices", (*UNIQUE[:3], UNIQUE[3] - 1), r"indices\[5\] is -1, outside"),
    ("sum_reduce_to_one", ([], torch.device("cpu")), "must not be empty|no tensor arguments"),
    ("Fused8BitRowwiseQuantizedToFloat", (ONES.byte(),), "a row needs 8 bytes"),
    ("FloatToHFP8Quantized", (ONES, 9, 1, 1.0), "ebits is 9"),
]


@pytest.mark.parametrize(("name", "arguments", "message"), REFUSED)
def test_bad_calls_are_refused(name, arguments, message):
    with pytest.raises(RuntimeError, match=message):
        getattr(ops, name)(*arguments)

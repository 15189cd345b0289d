"""FBGEMM's sparse and jagged operators against plain loops. None of this needs fbgemm_gpu."""

import random
import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sparsel.fbgemm._serving import SUPPORT
from tests.torch.fbgemm import reference
from tests.torch.fbgemm.calls import CALLS, Draw, assert_equal, map_tensors, on_device, outcome
from tests.torch.ops.cases import INTEGERS, ids, tensor

ops = torch.ops.fbgemm
DIFFERENTIABLE = [name for name in CALLS if SUPPORT[name].gradients]
SEEDS = st.integers(0, 2**32).map(random.Random)


def strided(original):
    return on_device(torch.stack([original, original], -1))[..., 1]


def with_gradients(original):
    return on_device(original).requires_grad_(original.is_floating_point())


def leaves_of(tree):
    tensors = torch.utils._pytree.tree_leaves(tree)
    return [each for each in tensors if getattr(each, "requires_grad", False)]


@pytest.mark.parametrize("name", CALLS)
@settings(max_examples=30)
@given(SEEDS, st.booleans())
def test_results_and_changes(name, choices, is_strided):
    arguments = CALLS[name](Draw(choices))
    place = strided if is_strided else on_device
    expected = outcome(getattr(reference, name), arguments, torch.clone)
    assert_equal(outcome(getattr(ops, name), arguments, place), expected)


@pytest.mark.parametrize("name", CALLS)
def test_hundreds_of_bags(name):
    for seed in range(2):
        arguments = CALLS[name](Draw(random.Random(seed), scale=600))
        expected = outcome(getattr(reference, name), arguments, torch.clone)
        assert_equal(outcome(getattr(ops, name), arguments), expected)


@pytest.mark.parametrize("shape", [(4097,), (3, 5000), (1_100_000,)])
def test_long_running_sums(shape):
    numbers = torch.randint(9, shape)
    expected = torch.nn.functional.pad(numbers.cumsum(-1), (1, 0))
    assert_equal(ops.asynchronous_complete_cumsum(tensor(numbers)).cpu(), expected)


def test_a_hundred_features_with_boundaries_of_their_own():
    lengths, indices = torch.ones(100, dtype=torch.int64), torch.arange(100).flip(0)
    boundaries = [torch.tensor([0, feature, 70 + feature]) for feature in range(100)]
    arguments = (
        *(lengths, indices, False, True, lengths * 5, 2),
        *(None, None, -1, boundaries, False, None, None),
    )
    expected = outcome(reference.block_bucketize_sparse_features, arguments, torch.clone)
    assert_equal(outcome(ops.block_bucketize_sparse_features, arguments), expected)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
@settings(max_examples=15)
@given(SEEDS)
def test_first_and_second_derivatives(name, choices):
    def derivatives(function, arguments):
        leaves = leaves_of(arguments)
        loss = sum((out**3).sum() for out in leaves_of(function(*arguments)))
        first = torch.autograd.grad(loss, leaves, create_graph=True, materialize_grads=True)
        if name.startswith("jagged_") and sys.modules.get("fbgemm_gpu"):  # It has only the first.
            return map_tensors(torch.Tensor.cpu, first)
        second = torch.autograd.grad(first[0].sum() + loss, leaves, materialize_grads=True)
        return map_tensors(torch.Tensor.cpu, (first, second))

    arguments = CALLS[name](Draw(choices, dtype=torch.float64))
    plain = map_tensors(
        lambda each: each.clone().requires_grad_(each.is_floating_point()), arguments
    )
    assert_equal(
        derivatives(getattr(ops, name), map_tensors(with_gradients, arguments)),
        derivatives(getattr(reference, name), plain),
    )


@pytest.mark.parametrize("name", CALLS)
@settings(max_examples=15)
@given(SEEDS)
def test_the_compiler_is_told_the_true_shapes(name, choices):
    arguments = map_tensors(on_device, CALLS[name](Draw(choices)))
    operator = getattr(ops, name).default
    torch.library.opcheck(operator, arguments, test_utils="test_faketensor")


def test_rows_of_weights_survive_compilation():
    def means(weights):
        rows = ops.permute_2D_sparse_data(order, lengths, values, weights, 3)[2]
        return rows / rows.size(-1)

    order, lengths, values = ids([1, 0]), ids([[2], [1]]), ids([1, 7, 12])
    compiled = torch.compile(means, fullgraph=True, backend="aot_eager")
    assert compiled(tensor([[0.0, 2], [4, 6], [8, 10]])).tolist() == [[4, 5], [0, 1], [2, 3]]


def sample(name):
    """A call with something in each of its tensors."""
    for seed in range(1000):
        arguments = CALLS[name](Draw(random.Random(seed), dtype=torch.float32))
        tensors = torch.utils._pytree.tree_leaves(arguments)
        if len(tensors) < 20 and all(each.numel() for each in tensors if torch.is_tensor(each)):
            return map_tensors(with_gradients if SUPPORT[name].gradients else on_device, arguments)
    raise AssertionError(name)


@pytest.mark.parametrize("name", CALLS)
def test_opcheck(name):
    operator = getattr(ops, name).default
    if name == "init_address_lookup":  # FBGEMM's schema hides the write, so check what it calls.
        operator = torch.ops.sparsel.init_address_lookup.default
    arguments = sample(name)
    if name == "permute_2D_sparse_data":  # opcheck cannot differentiate if lengths come first.
        torch.library.opcheck(operator, arguments, test_utils="test_autograd_registration")
        arguments = map_tensors(torch.Tensor.detach, arguments)
    assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


def pipeline(lengths: torch.Tensor, values: torch.Tensor, permute: torch.Tensor):
    lengths, values, _ = torch.ops.fbgemm.permute_2D_sparse_data(permute, lengths, values)
    offsets = torch.ops.fbgemm.asynchronous_complete_cumsum(lengths.view(-1))
    slots = torch.full([5], -1, device=values.device)
    torch.ops.fbgemm.init_address_lookup(slots, offsets[:2], lengths[0, :1])
    return torch.ops.fbgemm.jagged_to_padded_dense(values, [offsets], [2], 9.0), slots


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: f,
        lambda f: torch.jit.script(f),  # torch 2.16 has none, and must still collect this.
        torch.inference_mode(),
        lambda f: torch.compile(f, fullgraph=True, dynamic=True, backend="aot_eager"),
    ],
    ids=["eager", "script", "inference", "compile"],
)
def test_a_pipeline(transform):
    values = tensor([1.0, 2.0, 3.0, 4.0, 5.0, 6.0]).requires_grad_()
    padded, slots = transform(pipeline)(ids([[1, 0], [3, 2]]), values, ids([1, 0, 1]))
    assert padded.tolist() == [[2, 3], [5, 6], [1, 9], [9, 9], [2, 3], [5, 6]]
    assert slots.tolist() == [0, 1, 2, -1, -1]
    if not padded.is_inference():
        assert torch.autograd.grad(padded.sum(), values)[0].tolist() == [1, 2, 2, 0, 2, 2]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_types_are_summed_in_float(dtype):
    ones = tensor([1] * 3000, dtype)
    assert ops.segment_sum_csr(1, ids([0, 3000]), ones) == tensor(3000, dtype)
    assert ops.asynchronous_inclusive_cumsum(ones)[-1] == tensor(3000, dtype)


def test_empty_values_give_all_padding_whatever_their_offsets():
    values = tensor([], torch.float32).requires_grad_()
    padded = ops.jagged_1d_to_dense(values, ids([0, 2, 3]), 2, 7)
    assert padded.tolist() == [[7, 7], [7, 7]]
    assert torch.autograd.grad(padded.sum(), values)[0].shape == (0,)


def test_an_output_segment_may_differ_in_length_from_its_input():
    expanded = ops.expand_into_jagged_permute(ids([1, 0]), ids([0, 2, 3]), ids([0, 2, 3]), 3)
    assert expanded.tolist() == [2, 3, 0]


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("size", [3, 40, 70_000])
def test_sums_reach_the_limits_of_their_dtype_and_no_further(dtype, size):
    limits = torch.iinfo(dtype)
    for limit, step in [(limits.max, 1), (limits.min, -1)][: 1 + dtype.is_signed]:
        numbers = torch.zeros(size, dtype=dtype)
        numbers[0], numbers[-2] = limit - step, step
        segments = ids([0, 0, size])
        assert ops.asynchronous_complete_cumsum(tensor(numbers))[-1].item() == limit
        assert ops.segment_sum_csr(1, segments, tensor(numbers)).tolist() == [0, limit]
        numbers[-1] = step
        assert ops.asynchronous_exclusive_cumsum(tensor(numbers))[-1].item() == limit
        rows = torch.stack([numbers * 0, numbers])
        for cumsum in (ops.asynchronous_complete_cumsum, ops.asynchronous_inclusive_cumsum):
            for terms in (numbers, rows):
                with pytest.raises(RuntimeError, match=rf"t_in\[{terms.numel() - 1}\] is {step}, "):
                    cumsum(tensor(terms))
        with pytest.raises(RuntimeError, match="the sum of segment 1 overflows"):
            ops.segment_sum_csr(1, segments, tensor(numbers))


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64])
@pytest.mark.parametrize("count", [2, 4, 16])
def test_only_the_whole_sum_of_a_segment_has_to_fit(dtype, count):
    most = torch.iinfo(dtype).max
    numbers = tensor([most] * count + [-most] * (count - 1), dtype)
    assert ops.segment_sum_csr(1, ids([0, len(numbers)]), numbers).item() == most
    with pytest.raises(RuntimeError, match="the sum of segment 0 overflows"):
        ops.segment_sum_csr(1, ids([0, count]), numbers)


def test_offsets_may_overrun_where_padding_cuts_them_off():
    values, offsets = tensor([[5.0], [6.0], [7.0]]), [ids([0, 2, 2]), ids([0, 2**40, 2**41])]
    padded = ops.jagged_to_padded_dense(values, offsets, [1, 3], 9)
    assert padded.flatten(1).tolist() == [[5, 6, 7], [9, 9, 9]]
    assert ops.dense_to_jagged(padded, offsets, 4)[0].flatten().tolist() == [5, 6, 7, 0]
    for lengths in ([2, 3], [1, 4]):
        with pytest.raises(RuntimeError, match=rf"offsets\[1\]\[2\] is {2**41}, past the end at 3"):
            ops.jagged_to_padded_dense(values, offsets, lengths)


@pytest.mark.parametrize("mode", [0, 1, 2])
def test_expanded_ids_pass_the_bounds_check_if_they_need_no_repair(mode):
    indices, warning = ids([4]).expand(3), ids([7])
    ops.bounds_check_indices(ids([5]), indices, ids([0, 1, 3]), mode, warning)
    assert (indices.tolist(), warning.item()) == ([4, 4, 4], 0 if mode == 1 else 7)


def test_extreme_padding():
    assert ops.jagged_1d_to_dense(ids([]), ids([0, 0]), 1, 2**63 - 1).item() == 2**63 - 1
    empty = tensor([], torch.float16)
    assert ops.jagged_to_padded_dense(empty, [ids([0, 0])], [1], -1e9).item() == -torch.inf

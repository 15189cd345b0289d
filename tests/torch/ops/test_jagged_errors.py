"""Bad input to FBGEMM's sparse and jagged operators, which FBGEMM itself mostly trusts."""

import random
import re

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import sparsel.fbgemm  # noqa: F401
from tests.torch.fbgemm.calls import CALLS, Draw, assert_equal, map_tensors, on_device
from tests.torch.ops.cases import ids, tensor

ops = torch.ops.fbgemm
THREE, ROWS = tensor([5.0, 6.0, 7.0]), tensor([[5.0], [6.0], [7.0]])


def permute(order=(1, 0), lengths=(2, 1), weights=None, total=None):
    return "permute_1D_sparse_data", ids(order), ids(lengths), THREE, weights, total


def permute_2d(order=(1, 0), lengths=((2,), (1,)), total=None):
    return "permute_2D_sparse_data", ids(order), ids(lengths), THREE, None, total


def select(lengths=(2, 1), offsets=(0, 2, 3), indices=(1,), batch=2, total=None):
    arguments = THREE, ids(lengths), ids(offsets), ids(indices), batch, None, total
    return "keyed_jagged_index_select_dim1", *arguments


def pooled(offsets=(0, 1, 3), order=(1, 0)):
    return "permute_pooled_embs_auto_grad", ROWS.T, *[ids(offsets), ids(order)] * 2


def expand(order=(1, 0), inputs=(0, 2, 3), outputs=(0, 1, 3), size=3):
    return "expand_into_jagged_permute", ids(order), ids(inputs), ids(outputs), size


def pad(*levels, values=THREE, lengths=None, padding=0.0):
    offsets = [ids(level) for level in levels]
    return "jagged_to_padded_dense", values, offsets, lengths or [2] * len(levels), padding


def bucketize(lengths=(2, 1), sizes=(5,), buckets=2, batches=None, pos=None, blocks=None):
    batches, blocks = (None if each is None else ids(each) for each in (batches, blocks))
    first = ids(lengths), ids([1, 7, 12]), True, True, ids(sizes), buckets, None, batches, -1
    return "block_bucketize_sparse_features", *first, pos and [ids(pos)], False, blocks


def bounds(rows=(5,), indices=(1, -1), offsets=(0, 2), mode=0, weights=None, b_offsets=None):
    arguments = ids(rows), ids(indices), ids(offsets), mode, ids([7]), weights
    return "bounds_check_indices", *arguments, b_offsets and ids(b_offsets)


BAD_CALLS = [
    (("asynchronous_complete_cumsum", ids([[[1]]])), "t_in must be 1-D or 2-D, but has shape [1, "),
    (("asynchronous_exclusive_cumsum", THREE > 0), "t_in must hold numbers"),
    (
        ("asynchronous_complete_cumsum", ids([2**30] * 3).int()),
        "t_in[1] is 1073741824, which makes the running sum overflow its dtype",
    ),
    (("segment_sum_csr", 1, ids([0, 3]), ids([2**30] * 3).int()), "sum of segment 0 overflows"),
    (("segment_sum_csr", 2, ids([0, 2]), THREE), "csr_seg[1] is 2, past the end at 1"),
    (("segment_sum_csr", 1, ids([0, 2, 1]), THREE), "csr_seg[2] is 1 after 2"),
    (("segment_sum_csr", -1, ids([0]), THREE), "batch_size must not be negative, but is -1"),
    (permute(order=[0, 2]), "permute[1] is 2, outside [0, 2)"),
    (permute(lengths=[4, -1]), "lengths[1] must be >= 0, but is -1"),
    (permute(lengths=[2, 2]), "lengths add up to 4, but there are 3 values"),
    (permute(lengths=[2**62] * 4), "the sum of lengths overflows"),
    (permute(weights=THREE[:2]), "weights has shape [2], but the bags end at 3"),
    (permute(weights=ROWS[:2].expand(2, 2)), "weights has shape [2, 2], but the bags end at 3"),
    (permute(total=4), "permuted_lengths_sum is 4, but the picked lengths add up to 3"),
    (permute_2d(order=[-1]), "permute[0] is -1, outside [0, 2)"),
    (permute_2d(lengths=[[4], [-1]]), "lengths[1] must be >= 0, but is -1"),
    (permute_2d(lengths=[2, 1]), "lengths must be 2-D, but has shape [2]"),
    (permute_2d(lengths=[[2], [2]]), "lengths add up to 4, but there are 3 values"),
    (permute_2d(total=2), "permuted_lengths_sum is 2, but the picked lengths add up to 3"),
    (
        ("permute_2D_sparse_data_input1D", ids([0]), ids([1, 1, 1]), THREE, 2),
        "stride is 2, which does not divide the 3 lengths",
    ),
    (select(indices=[2]), "indices[0] is 2, outside [0, 2)"),
    (select(lengths=[1, 1]), "lengths[0] is 1, but offsets gives 2"),
    (select(lengths=[2, 2], offsets=[0, 2, 4]), "offsets[2] is 4, past the end at 3"),
    ((*select()[:-2], THREE[:2]), "weights has shape [2], but the bags end at 3"),
    ((select()[0], ROWS, *select()[2:]), "values must be 1-D, but has shape [3, 1]"),
    (select(batch=0), "batch_size is 0, which does not divide the 2 lengths"),
    (select(total=0), "selected_lengths_sum is 0, but the picked lengths add up to 1"),
    (("invert_permute", ids([0, 2])), "permute[1] is 2, outside [0, 2)"),
    (("invert_permute", ids([1, 1, 0])), "must be a permutation, but permute[1] repeats 1"),
    (("invert_permute", THREE), "permute must have dtype int32 or int64, but has float32"),
    (pooled(order=[0, 2]), "permute_list[1] is 2, outside [0, 2)"),
    (pooled(offsets=[0, 4, 4]), "offset_dim_list[1] is 4, past the end at 3"),
    (pooled(offsets=[0]), "permute_list has 2 blocks and offset_dim_list has 1 offsets"),
    (("offsets_range", ids([1, 2]), 3), "offsets[0] must be 0, but is 1"),
    (("offsets_range", ids([0, 4]), 3), "offsets[1] is 4, past the end at 3"),
    (("offsets_range", ids([]), 3), "range_size is 3, but offsets is empty"),
    (("offsets_range", ids([0]).int(), 2**32), "must have dtype int64 to count to 4294967296"),
    (expand(order=[2, 0]), "permute[0] is 2, outside [0, 2)"),
    (expand(inputs=[0, 3, 2]), "input_offset[2] is 2 after 3"),
    (expand(outputs=[0, 4, 3]), "output_offset[2] is 3 after 4"),
    (
        expand(inputs=[0, 2**63 - 1, 2**63 - 1], outputs=[0, 2, 3]),
        f"output_offset gives segment 0 a length of 2, which overflows from {2**63 - 1}",
    ),
    (expand(size=2), "output_size is 2, but output_offset ends at 3"),
    (
        ("init_address_lookup", ids([7, 7]), ids([0, 1, 3]), ids([1, 1])),
        "buffer_offsets[2] is 3, past the end at 2",
    ),
    (
        ("init_address_lookup", ids([7, 7]), ids([0, 1, 2]), ids([1, -1])),
        "emb_sizes[1] must be >= 0, but is -1",
    ),
    (pad([0, 4], lengths=[4]), "offsets[0][1] is 4, past the end at 3"),
    (pad([0, 1], values=ROWS.expand(2, 3, 1)), "[rows] or [rows, width], but has [2, 3, 1]"),
    (pad([0, 3, 1], values=THREE[:0]), "offsets[0][2] is 1 after 3"),
    (pad([-1, 2]), "offsets[0][0] must be >= 0, but is -1"),
    (pad([0, 3], [0, 1, 3]), "offsets[0][1] is 3, past the end at 2"),
    (pad([0, 2], [0, 3, 1]), "offsets[1][2] is 1 after 3"),
    (pad(*[[0, 1]] * 6), "offsets must hold 1 to 5 levels, but holds 6"),
    (pad([0, 3], lengths=[2, 2]), "max_lengths must hold 1 lengths, but holds 2"),
    (pad([0, 3], lengths=[-1]), "max_lengths must not be negative, but is -1"),
    (pad([0, 3], values=THREE.int(), padding=-torch.inf), "is -inf, which does not fit int32"),
    (("dense_to_jagged", ROWS[None], [ids([0, 3])], 2), "total_L is 2, but offsets ends at 3"),
    (("dense_to_jagged", ROWS[None], [ids([0, 1, 3])]), "but offsets has a batch of 2 and 1 level"),
    (("dense_to_jagged", ROWS.T, [ids([0, 3])]), "lacks a last dimension for the values"),
    (bucketize(lengths=[4, -1]), "lengths[1] must be >= 0, but is -1"),
    (bucketize(lengths=[1, 1]), "lengths add up to 2, but there are 3 indices"),
    ((*bucketize()[:7], ROWS.expand(3, 2)), "weights has shape [3, 2], but there are 3 indices"),
    (bucketize(sizes=[5, 5, 5]), "lengths has 2 bags, no multiple of the 3 features"),
    (bucketize(sizes=[-5]), "block_sizes[0] must be >= 0, but is -5"),
    (bucketize(sizes=[2**62], blocks=[4]), "too large for 2 blocks in a bucket"),
    (bucketize(buckets=0), "my_size must be 1 to 1048576, but is 0"),
    (bucketize(batches=[3]), "batch_size_per_feature adds up to 3, but there are 2 lengths"),
    (bucketize(blocks=[3]), "total_num_blocks[0] must be a multiple of my_size, 2, but is 3"),
    (bucketize(blocks=[0]), "total_num_blocks[0] must be positive, but is 0"),
    (bucketize(pos=[0, 9, 5]), "block_bucketize_pos[0][2] is 5 after 9"),
    (bucketize(pos=[2, 5, 9]), "indices[0] is 1, below the first of its block_bucketize_pos"),
    (bounds(indices=[1, 5]), "indices[1] is 5, outside [0, 5)"),
    (bounds(indices=[-2, 5]), "indices[0] is -2, outside [0, 5)"),
    (bounds(offsets=[0, 1]), "offsets ends at 1, but there are 2 indices"),
    (bounds(offsets=[0, 3, 2]), "offsets[2] is 2 after 3"),
    (bounds(indices=[9, 9], mode=7), "bounds_check_mode must be 0 to 3, but is 7"),
    (bounds(rows=[5, 5], mode=1), "offsets has 1 bags, no multiple of the 2 features"),
    (bounds(rows=[-5], offsets=[0, 9], mode=1), "rows_per_table[0] must be >= 0, but is -5"),
    (bounds(indices=[9, 9], mode=1, weights=THREE), "weights has shape [3], but there are 2"),
    (bounds(offsets=[0, 9], mode=2, b_offsets=[0, 2]), "B_offsets must run from 0 to 1"),
    (
        ("bounds_check_indices", ids([5]), ids([50]).expand(3), ids([0, 5, 3]), 1, ids([7])),
        "indices is expanded, so nothing can be repaired in place: offsets must not decrease",
    ),
    (
        ("bounds_check_indices", ids([5]), ids([50, 1, 2]), ids([0]).expand(3), 2, ids([7])),
        "offsets is expanded, so nothing can be repaired in place: offsets ends at 0",
    ),
    (
        (*bounds(indices=[9, 9], mode=1)[:5], ids([7]).expand(2, 2)),
        "warning is written in place, so it must not be expanded",
    ),
    (
        ("init_address_lookup", ids([7]).expand(2), ids([0, 2]), ids([2])),
        "address_lookups is written in place, so it must be contiguous",
    ),
]


@pytest.mark.parametrize(("call", "message"), BAD_CALLS, ids=[why for _, why in BAD_CALLS])
def test_the_error_names_the_fault_and_nothing_changes(call, message):
    name, *arguments = call
    before = map_tensors(torch.clone, arguments)
    error = ValueError if name == "dense_to_jagged" else RuntimeError  # As FBGEMM's are.
    with pytest.raises(error, match=rf"^{name[:18]}\w*: .*{re.escape(message)}"):
        getattr(ops, name)(*arguments)
    assert_equal(arguments, before)


def test_a_repair_is_reported_only_in_warning_mode(capfd):
    for mode in (2, 1):
        ops.bounds_check_indices(*bounds(indices=[9, -1, -3], offsets=[0, 3], mode=mode)[1:])
    report = "bounds_check_indices: indices[0] is 9, outside [0, 5); repaired 2 in all\n"
    assert capfd.readouterr().err == report


def spoiled(argument, choices):
    if isinstance(argument, list) and argument:
        return choices.choice([argument[1:], [spoiled(each, choices) for each in argument]])
    if not torch.is_tensor(argument):
        return choices.choice([-1, 0, 1, 9]) if type(argument) is int else argument
    changed = argument.clone()
    if argument.numel() and argument.dtype in (torch.int32, torch.int64):
        limits = torch.iinfo(argument.dtype)
        wrong = choices.choice([-1, 0, 1, 99, limits.min])
        changed.view(-1)[choices.randrange(argument.numel())] = wrong
    return choices.choice(
        [changed, changed, changed[1:], changed[None], changed.sum(), changed > 0]
    )


@pytest.mark.parametrize("name", CALLS)
@settings(max_examples=30)
@given(st.integers(0, 2**32).map(random.Random))
def test_a_spoiled_call_is_served_or_refused_by_name(name, choices):
    arguments = list(CALLS[name](Draw(choices)))
    at = choices.randrange(len(arguments))
    arguments[at] = spoiled(arguments[at], choices)
    refusal = None
    try:
        with (
            torch.inference_mode()
        ):  # FBGEMM's gradients, if it is there, have checks of their own.
            getattr(ops, name)(*map_tensors(on_device, arguments))
    except (RuntimeError, ValueError) as error:
        refusal = str(error)
    assert (
        refusal is None or re.match(r"\w+: ", refusal) or name == "jagged_1d_to_dense"
    )  # Likewise.

"""Whatever form of an argument the installed fbgemm_gpu understands, we understand alike."""

import random

import pytest
import torch
from torch.nn.functional import pad
from torch.utils._pytree import tree_leaves

from sparsel.fbgemm._serving import originals
from tests.torch.fbgemm.calls import CALLS, Draw, assert_equal, outcome
from tests.torch.fbgemm.table_calls import (
    ALL_CALLS,
    DENSE,
    FUSED,
    NOT_IN_FBGEMM_CPU,
    QUANTIZE,
    QUANTIZED,
    parameters,
    position,
    tensors_of,
    with_backward,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*an autograd kernel was not registered")

ops, t = torch.ops.fbgemm, torch.tensor
LOOKUPS = [DENSE, FUSED.format("sgd"), FUSED.format("rowwise_adagrad"), QUANTIZED]
OTHER_DTYPE = {torch.int32: torch.int64, torch.int64: torch.int32, torch.float32: torch.float64}
# FBGEMM takes their sizes from other arguments, so a spare element cannot mislead it.
MAY_BE_LONGER = {
    *("weights_offsets", "weights_tys", "weights_placements", "hash_size_cumsum", "momentum1"),
    *("indice_weights", "feature_requires_grad", "total_num_blocks", "batch_size_per_feature"),
    *("keep_orig_idx_per_feature", "B_offsets", "offset_dim_list", "warning"),
}


@pytest.fixture(autouse=True)
def _one_thread():
    """FBGEMM wakes its threads for the smallest lookup, which takes long on a busy machine."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def forms_of(parameter, tensor):
    yield tensor[..., None]
    yield tensor[None]
    # Spare weights that are folded like this cannot be told from a row of weights for each value.
    if tensor.dim() == 1 and len(tensor) % 2 == 0 and parameter != "weights":
        yield tensor.view(2, -1)
    if tensor.numel() == 1:
        yield tensor.view(())
    if tensor.dtype in OTHER_DTYPE and torch.equal(
        other := tensor.to(OTHER_DTYPE[tensor.dtype]), tensor
    ):
        yield other
    if parameter in MAY_BE_LONGER and tensor.dim() == 1:
        yield torch.cat([tensor, tensor[-1:]])


def attempt(function, arguments):
    try:
        return outcome(function, arguments)
    except (RuntimeError, ValueError, IndexError):
        return None


def means_the_same(results, plain):
    """Whether the numbers are those of the plain call, whatever their shape, dtype and padding."""
    pairs = zip(tree_leaves(results), tree_leaves(plain), strict=True)
    return all(
        ours.numel() >= theirs.numel()
        and torch.allclose(ours.flatten()[: theirs.numel()].double(), theirs.flatten().double())
        for ours, theirs in pairs
        if torch.is_tensor(theirs)
    )


def assert_close(actual, expected, **options):
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=1e-5, **options)


@pytest.mark.parametrize("name", [each for each in ALL_CALLS if each not in NOT_IN_FBGEMM_CPU])
def test_every_form_of_every_argument(name):
    operator = getattr(ops, name)
    functions = {operator, with_backward(name)}  # FBGEMM takes some forms only on the way forward.
    seeds, understood = range(6 if name in CALLS else 3), []
    with originals():
        for seed, function in ((seed, each) for seed in seeds for each in functions):
            arguments = ALL_CALLS[name](Draw(random.Random(seed), for_fbgemm=True))
            plain = outcome(function, arguments)
            if sum(each.numel() for each in tree_leaves(plain) if torch.is_tensor(each)) < 4:
                continue
            for at, tensor, replaced in tensors_of(arguments):
                for form in forms_of(parameter := parameters(name)[at], tensor):
                    expected = attempt(function, call := replaced(form))
                    if expected is not None and means_the_same(expected, plain):
                        what = f"seed {seed}, {parameter} as {form.dtype} {list(form.shape)}"
                        understood.append((what, function, call, expected))
    assert understood or name in (QUANTIZE, "jagged_1d_to_dense")
    for what, function, call, expected in understood:
        try:
            assert_close(outcome(function, call), expected)
        except Exception as error:
            raise AssertionError(what) from error


def with_ids_outside(name, arguments, before, after):
    arguments, ids = list(arguments), position(name, "indices")
    arguments[ids], arguments[ids + 1] = (
        pad(arguments[ids], (before, after), value=1),
        arguments[ids + 1] + before,
    )
    if arguments[ids + 3] is not None:
        arguments[ids + 3] = pad(arguments[ids + 3], (before, after), value=torch.nan)
    return arguments


@pytest.mark.parametrize("name", LOOKUPS)
@pytest.mark.parametrize(("before", "after"), [(2, 0), (0, 3), (1, 1)])
@pytest.mark.parametrize("can_read", [True, False], ids=["on the host", "unseen"])
def test_ids_outside_the_bags_are_ignored(name, before, after, can_read, monkeypatch):
    if not can_read:  # As on a GPU.
        monkeypatch.setattr("sparsel.fbgemm._bags.can_read", lambda _: False)
    plain = [ALL_CALLS[name](Draw(random.Random(seed))) for seed in range(6)]
    padded = [with_ids_outside(name, each, before, after) for each in plain]
    with originals():
        expected = [outcome(getattr(ops, name), each)[0] for each in padded]
    assert_close([outcome(getattr(ops, name), each)[0] for each in padded], expected)
    for arguments, longer in zip(plain, padded, strict=True) if name != QUANTIZED else []:
        (_, grads), changed = outcome(with_backward(name), longer)
        (_, wanted), plainly_changed = outcome(with_backward(name), arguments)
        if arguments[position(name, "indice_weights")] is not None:
            wanted[-1] = pad(wanted[-1], (before, after))
        assert_close((grads, changed[1]), (wanted, plainly_changed[1]))


@pytest.mark.parametrize("pooling", [0, 1, 2])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_ids_outside_the_bags_in_each_pooling(pooling, is_compiled):
    arguments = list(ALL_CALLS[QUANTIZED](Draw(random.Random(1))))
    arguments[position(QUANTIZED, "pooling_mode")] = pooling
    arguments = with_ids_outside(QUANTIZED, arguments, 1, 2)
    lookup = getattr(ops, QUANTIZED)
    with originals():
        expected = lookup(*arguments)
    if is_compiled:
        lookup = torch.compile(lambda *given: getattr(ops, QUANTIZED)(*given), backend="aot_eager")
    assert_close(lookup(*arguments), expected)


def test_a_compiled_dense_lookup_ignores_ids_after_the_last_bag():
    def lookup(*given):
        return getattr(ops, DENSE)(*given)

    arguments = ALL_CALLS[DENSE](Draw(random.Random(1)))
    compiled = torch.compile(lookup, backend="aot_eager", fullgraph=True, dynamic=True)
    assert_close(compiled(*with_ids_outside(DENSE, arguments, 0, 2)), lookup(*arguments))


@pytest.mark.parametrize("offsets", [[2, 1, 3], [0, 3, 2], [0, 1, 4], [-1, 1, 3]])
def test_bad_ends_of_offsets_that_cannot_be_read_are_still_refused(offsets, monkeypatch):
    monkeypatch.setattr("sparsel.fbgemm._bags.can_read", lambda _: False)
    layout = t([0]), t([0, 4]), 4, 4, t([0, 3]), 2
    with pytest.raises(RuntimeError, match="lookup: offsets must"):
        getattr(ops, DENSE)(torch.ones(12), *layout, t([0, 1, 2]), t(offsets), 0, None, None)


ROWS, EMBS = torch.arange(6.0).view(3, 2), torch.arange(8.0).view(2, 4)


def pooled(offsets, order):
    return "permute_pooled_embs", EMBS, t(offsets), t(order), t([0]), t([0])


ODD_CALLS = {
    "padding cuts off the overrun": ("jagged_to_padded_dense", ROWS, [t([0, 1, 9])], [2], 7.0),
    "empty bags past the end": ("jagged_2d_to_dense", ROWS, t([0, 9, 9]), 3),
    "an outer level cuts it off": (
        "jagged_to_padded_dense",
        ROWS,
        [t([0, 2]), t([0, 3, 8])],
        [1, 4],
        0.0,
    ),
    "a short total": ("dense_to_jagged", ROWS[None], [t([0, 9])], 4),
    "a repeated block": pooled([0, 2, 4], [1, 1]),
    "a repeated block of another width": pooled([0, 1, 4], [0, 0]),
    "a last offset that is not the width": pooled([0, 1, 9], [1, 0]),
    "a first offset that is not 0": pooled([1, 2, 4], [1, 0]),
    "no last offset": pooled([0, 1], [1, 0]),
    "no inverse lists": pooled([0, 1, 3, 4], [1, 2, 0]),
    "a segment that grows": (
        "expand_into_jagged_permute",
        t([1, 0]),
        t([0, 2, 3]),
        t([0, 2, 3]),
        3,
    ),
    "folded weights": ("permute_1D_sparse_data", t([1, 0]).int(), t([2, 4]), torch.arange(6), ROWS),
    "an empty range": ("offsets_range", t([1, 2]), 0),
    "blocks as TorchRec gives them": (
        *("block_bucketize_sparse_features", t([2, 1]), t([1, 7, 12]), False, False, t([5, 5]), 2),
        *(None, None, -1, None, False, t([[4, 4]])),
    ),
}


@pytest.mark.parametrize("case", ODD_CALLS)
def test_odd_contents_and_their_gradients(case):
    def run(first, *rest):
        out = tree_leaves(
            getattr(ops, name)(first.requires_grad_(first.is_floating_point()), *rest)
        )
        return out, torch.autograd.grad(
            out[0], first, out[0].detach()
        ) if first.requires_grad else None

    name, *arguments = ODD_CALLS[case]
    with originals():
        expected = outcome(run, arguments)
    assert_equal(outcome(run, arguments), expected)


def test_a_compiled_graph_serves_repeated_blocks():
    compiled = torch.compile(lambda *given: ops.permute_pooled_embs(*given), backend="aot_eager")
    assert compiled(*pooled([0, 2, 4], [1, 1])[1:]).tolist() == [[2, 3, 2, 3], [6, 7, 6, 7]]

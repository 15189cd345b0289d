"""Inputs that FBGEMM gets wrong or refuses on the CPU, and the operators that it lacks there."""

import pytest
import torch
from torch.testing import assert_close

from sparsel.fbgemm._rounding import seed_without_waiting
from tests.torch.tables.calls import (
    EMPTY,
    PLACES,
    START,
    batch,
    dense,
    fbgemm,
    fused,
    layout,
    state,
)

MEAN, NONE = 1, 2


def test_dense_tables_without_pooling():
    table = torch.randn(3, 4)
    assert_close(dense(table, batch([0, 1, 2], [0, 2, 3], NONE)), table)


def test_a_width_of_one():
    table = torch.tensor([[1.0], [2.0], [3.0]])
    assert fused("sgd", table, batch([0, 2], [0, 2])).tolist() == [[4]]


@pytest.mark.parametrize("by_row", [False, True])
@pytest.mark.parametrize(("decay", "expected"), [(0.0, 0.9), (0.5, 0.85)])
def test_adam(decay, expected, by_row):
    table, counts = torch.ones(1, 1), torch.zeros(1)
    out = fused(
        "adam",
        table,
        batch([0], [0, 1]),
        step=7 if by_row else 1,
        momentum1=state(1),
        momentum2=state(1),
        optim_tensor=[counts, None, None, PLACES, START] if by_row else [None] * 5,
        optim_float=[1e-8, 0.9, 0.999, decay],
        optim_bool=[by_row],
    )
    out.sum().backward()
    assert table.item() == pytest.approx(expected)
    assert counts.item() == by_row


@pytest.mark.parametrize(("mode", "max_norm", "expected"), [(2, 0, 0.85), (1, 0, 0.9), (0, 1, 0.5)])
def test_options_of_rowwise_adagrad(mode, max_norm, expected):
    table = torch.ones(1, 4)
    options = {"momentum1": state(1), "optim_int": [mode], "optim_float": [0, 0.5, max_norm]}
    fused("rowwise_adagrad", table, batch([0], [0, 1]), **options).sum().backward()
    assert_close(table, torch.full((1, 4), expected))


def test_gradients_of_a_weighted_mean_match_finite_differences():
    def lookup(table, weights):  # Linear in each, so a wide step is exact even in float32.
        return dense(table.float(), batch([0, 2, 2, 1], [0, 3, 4], MEAN, weights.float())).double()

    leaves = [torch.randn(shape, dtype=torch.double, requires_grad=True) for shape in ((3, 4), 4)]
    assert torch.autograd.gradcheck(lookup, leaves, eps=0.5)


def test_bfloat16_output():
    table = torch.randn(2, 4)
    out = fused("sgd", table, batch([1], [0, 1]), lr=1.0, output_dtype=5)
    assert_close(out, table[1:].bfloat16())
    expected = table - torch.tensor([[0], [1]])
    out.sum().backward()
    assert_close(table, expected)


@pytest.mark.parametrize("offsets", [[0], [0, 0, 0]], ids=["no bags", "empty bags"])
def test_an_empty_batch_through_every_lookup(offsets):
    table, bags = torch.randn(3, 4, requires_grad=True), batch([], offsets)
    fbgemm.bounds_check_indices(
        torch.tensor([3]), bags["indices"], bags["offsets"], 0, START.clone()
    )
    quantized = fbgemm.int_nbit_split_embedding_codegen_lookup_function(
        torch.zeros(24, dtype=torch.uint8), EMPTY.byte(), PLACES, START, torch.tensor([2]).byte(),
        layout(table)["D_offsets"], 4, 0, 0, 4, 0, 0, bags["indices"], bags["offsets"], 0, None, 0,
    )  # fmt: skip
    for out in (dense(table, bags), fused("sgd", table.detach(), bags), quantized):
        assert_close(out, torch.zeros(len(offsets) - 1, 4))
        if out.requires_grad:
            out.sum().backward()


def test_the_inner_operators_make_an_adagrad_step():
    table, squares, bags = torch.ones(3, 2), torch.zeros(6), batch([0, 2, 2], [0, 1, 3])
    sizes = layout(table)
    tables = (table.view(-1), EMPTY, EMPTY, PLACES, START, sizes["D_offsets"])
    ids = (bags["indices"], bags["offsets"], 0, EMPTY.int())
    out = fbgemm.split_embedding_codegen_forward_unweighted_cuda(
        *tables, 2, 2, *ids, EMPTY.int(), 0, False
    )
    assert out.tolist() == [[1, 1], [2, 2]]
    fbgemm.split_embedding_backward_codegen_adagrad_unweighted_exact_cuda(
        out, *tables, 2, False, sizes["hash_size_cumsum"], 2, *ids, 0, 32, False, 26, 2**26 - 1,
        False, False, squares, EMPTY, PLACES, START, torch.tensor(0.25),
    )  # fmt: skip
    assert squares.tolist() == [1, 1, 0, 0, 16, 16]
    assert table.tolist() == [[0.75, 0.75], [1, 1], [0.75, 0.75]]


def test_the_learning_rate_is_that_of_the_forward_pass():
    table, rate = torch.zeros(1, 4), torch.tensor(1.0)
    out = fused("sgd", table, batch([0], [0, 1]), learning_rate_tensor=rate)
    rate.fill_(5)
    out.sum().backward()
    assert table.tolist() == [[-1] * 4]


def test_a_bad_id_names_its_table():
    with pytest.raises(RuntimeError, match=r"ids\[1\] is 3, but the table of feature 0 has 3 rows"):
        fused("sgd", torch.ones(3, 4), batch([0, 3], [0, 2]))


def round_stochastically(table, gradients):
    for gradient in gradients:
        fused("sgd", table, batch([0], [0, 1]), lr=1.0, is_stochastic=True).backward(gradient)
    return table


def test_an_update_far_below_the_last_place_arrives_in_the_end():
    generator = torch.get_rng_state()
    table = round_stochastically(torch.ones(1, 256).half(), [torch.full((1, 256), -(2**-14))] * 320)
    gaps = (table.double() - 1) * 2**10  # Binomial, with a mean of 20 and a deviation of 4.3.
    assert 19 < gaps.mean() < 21
    assert 3.5 < gaps.std() < 5.2
    assert torch.equal(generator, torch.get_rng_state())


def test_ids_after_the_last_bag_are_ignored():
    table, weights = torch.randn(3, 4), torch.ones(4, requires_grad=True)
    out = dense(table, batch([1, 2, 99, 0], [0, 1, 2], weights=weights))
    assert_close(out, table[1:])
    out.sum().backward()
    assert_close(weights.grad, torch.cat([table[1:].sum(1), torch.zeros(2)]))


def test_rounding_goes_on_alike_in_a_copy_of_the_table():
    gradients = list(torch.randn(40, 1, 64).sign() / 100)  # As of an L1 loss.
    unbroken = round_stochastically(torch.ones(1, 64).half(), gradients)
    saved = round_stochastically(torch.ones(1, 64).half(), gradients[:20]).clone()
    assert torch.equal(round_stochastically(saved, gradients[20:]), unbroken)


def test_seeds_that_are_made_on_the_device_differ_for_each_repeat():
    def seeds(batches):
        table = torch.ones(4)
        return [seed_without_waiting(table, ids, torch.ones(3)).item() for ids in batches]

    one, other = torch.tensor([1, 2]), torch.tensor([2, 1])
    assert len(set(seeds([one, other] * 600))) == 1200
    assert seeds([one, other])[1] == seeds([other])[0]

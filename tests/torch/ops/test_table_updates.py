from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sparsel._ops.tables import ops
from sparsel._ops.tables.arguments import ADAM, FLOAT32, MEAN, ROWWISE_ADAGRAD, SGD, Packing
from tests.torch.ops.cases import DEVICE, assert_same, tensor
from tests.torch.ops.tables import (
    METHODS,
    Reference,
    assert_near,
    batches,
    flat,
    optimizer_for,
    random_tables,
    uniform,
)

ADAM_SETTINGS = {"method": ADAM, "lr": 0.01, "eps": 1e-3, "beta1": 0.9, "beta2": 0.999}
ROWWISE_SETTINGS = {"method": ROWWISE_ADAGRAD, "lr": 0.1, "eps": 1e-3}
OPTIMIZERS = {
    "sgd": {"method": SGD, "lr": 0.1},
    "adagrad": {"method": METHODS["adagrad"], "lr": 0.1, "eps": 1e-3},
    "rowwise": ROWWISE_SETTINGS,
    "rowwise, l2": ROWWISE_SETTINGS | {"weight_decay": 0.1},
    "rowwise, decoupled": ROWWISE_SETTINGS | {"weight_decay": 0.1, "decoupled": True},
    "rowwise, max_norm": ROWWISE_SETTINGS | {"max_norm": 2.5},
    "adam": ADAM_SETTINGS,
    "adam, decay": ADAM_SETTINGS | {"weight_decay": 0.1},
    "adam, by row": ADAM_SETTINGS | {"counts_rows": True},
}
each_optimizer = pytest.mark.parametrize("options", OPTIMIZERS.values(), ids=OPTIMIZERS)


def check_training(steps, options, dtype=torch.float32, tolerance=1e-4):
    stored, values = random_tables(steps[0].sizes, dtype)
    tables, reference = steps[0].tables(stored), Reference(values, **options)
    optimizer = optimizer_for(steps[0], **options)
    for step, batch in enumerate(steps, 1):
        grad = tensor(torch.randn(batch.shape))
        ops.update_tables(tables, batch.bags(), grad, optimizer._replace(step=tensor(step)))
        reference.step(batch, grad)
    assert_near(tables.weights, flat(reference.values), tolerance)
    for name in ("first", "second", "row_steps"):
        if (state := getattr(optimizer, name)) is not None:
            assert_near(state, flat(getattr(reference, name)), tolerance)


@each_optimizer
def test_a_hundred_steps_with_repeated_ids(options):
    batch = uniform([(30, 13), (4, 8)], [3, 0, 6], feature_tables=[0, 1, 0], is_weighted=True)
    check_training([replace(batch, seed=seed) for seed in range(100)], options)


@settings(max_examples=150)
@given(
    batches(),
    st.sampled_from(list(OPTIMIZERS)),
    st.sampled_from([torch.float32, torch.half, torch.bfloat16]),
)
def test_any_batch(batch, name, dtype):
    check_training([batch], OPTIMIZERS[name], dtype)


@pytest.mark.parametrize("name", METHODS)
def test_every_width(name):
    check_training(
        [uniform([(3, width) for width in [*range(1, 68), 513]], [2, 3])], OPTIMIZERS[name]
    )


@pytest.mark.parametrize("name", ["sgd", "rowwise"])
def test_rows_that_are_used_thousands_of_times(name):
    batch = uniform([(2, 5), (9000, 5), (1, 3)], [7] * 2500, pooling=MEAN, has_pruned=True)
    check_training([batch], OPTIMIZERS[name], tolerance=1e-3)


@each_optimizer
def test_popular_rows_of_very_different_widths(options):
    batch = uniform([(2, width) for width in [4] * 7 + [301]], [9] * 120, pooling=MEAN)
    check_training([batch], options, tolerance=1e-3)


@pytest.mark.skipif(DEVICE.type != "cpu", reason="other devices have no thread count")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_results_do_not_depend_on_the_threads(dtype, set_threads):
    batch = uniform([(3, 20), (50_000, 20)], [3] * 8000 + [5000], is_weighted=True)
    stored, bags, grad = (
        random_tables(batch.sizes, dtype)[0],
        batch.bags(),
        torch.randn(batch.shape),
    )
    results = []
    for threads in (1, 2, 5):
        set_threads(threads)
        tables, optimizer = batch.tables(stored), optimizer_for(batch, **ADAM_SETTINGS)
        ops.update_tables(tables, bags, grad, optimizer._replace(rounding_seed=tensor(1)))
        results.append((tables.weights, ops.lookup(tables, bags, 40, FLOAT32)))
    for other in results[1:]:
        torch.testing.assert_close(other, results[0], rtol=0, atol=0)


def rounded_once(start, change, dtype, seed=0, step=1, shape=(500, 131)):
    """Every element of a table after one stochastic update by `change`."""
    batch = uniform([shape], [shape[0]])
    tables = batch.tables([torch.full(shape, start, dtype=dtype)])
    bags = batch.bags()._replace(ids=tensor(torch.arange(shape[0])))
    optimizer = optimizer_for(batch, SGD, 1, rounding_seed=tensor(seed), step=tensor(step))
    ops.update_tables(tables, bags, tensor(torch.full(batch.shape, -change)), optimizer)
    return tables.weights.cpu().view(shape)


@pytest.mark.parametrize(
    ("dtype", "start", "gap"),
    [
        (torch.float16, 1.0, 2**-10),
        (torch.float16, 1.0, -(2**-11)),
        (torch.float16, -300.0, 0.25),
        (torch.float16, 0.0, -(2**-24)),
        (torch.float16, 2**-14, -(2**-24)),
        (torch.bfloat16, 1.0, 2**-7),
        (torch.bfloat16, -4.0, 2**-6),
    ],
)
@pytest.mark.parametrize("share", [0, 1 / 64, 0.25, 0.75])
def test_stochastic_rounding_is_unbiased(dtype, start, gap, share):
    moved = (rounded_once(start, gap * share, dtype).double() - start) / gap
    assert ((moved == 0) | (moved == 1)).all()
    deviation = (share * (1 - share) / moved.numel()) ** 0.5
    assert abs(moved.mean() - share) <= 4.5 * deviation


def test_roundings_are_independent_of_each_other():
    def signs(**options):
        return (rounded_once(1.0, 2**-11, torch.float16, **options) > 1).double() * 2 - 1

    first = signs()
    assert_same(tensor(signs()), first)
    for other in (signs(seed=1), signs(step=2), first.roll(1, 0), first.roll(1, 1)):
        assert abs((first * other).mean()) < 4.5 / first.numel() ** 0.5


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("value", [float("nan"), float("inf"), -float("inf")])
def test_stochastic_rounding_keeps_special_values(dtype, value):
    rounded = rounded_once(value, 0.0, dtype, shape=(3, 21))
    assert_same(tensor(rounded), torch.full((3, 21), value, dtype=dtype))


def test_shapes_and_schemas_match_the_kernels():
    batch = uniform([(4, 2), (3, 3)], [2, 1], is_weighted=True)
    tables, bags = batch.tables(random_tables(batch.sizes)[0]), batch.bags()
    packed = tables._replace(weights=tables.weights.view(torch.uint8), starts=tables.starts * 4)
    grad, ops = tensor(torch.randn(batch.shape)), torch.ops.sparsel
    for operator, given_arguments in {
        ops.lookup: (*tables, *bags, 5, FLOAT32),
        ops.lookup_packed: (*packed, *Packing(tensor([0, 0], torch.uint8)), *bags, 5, FLOAT32),
        ops.lookup_weights_grad: (*tables, *bags, grad),
        ops.lookup_tables_grad: (*tables, *bags, grad),
        ops.update_tables: (*tables, *bags, grad, *optimizer_for(batch, **ADAM_SETTINGS)),
        ops.quantize_rows: (grad, 4, True),
    }.items():
        results = torch.library.opcheck(operator.default, given_arguments)
        assert set(results.values()) == {"SUCCESS"}

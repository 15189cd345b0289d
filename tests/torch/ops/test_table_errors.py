import pytest
import torch

from sparsel._ops.tables import ops
from sparsel._ops.tables.arguments import ADAGRAD, FLOAT32, NONE, SGD, Packing
from tests.torch.ops.cases import assert_same, ids, tensor
from tests.torch.ops.tables import Batch, optimizer_for, random_tables, uniform

BATCH = uniform([(4, 2), (3, 3)], [2, 1])
VARIABLE = Batch([(4, 2), (3, 3)], [[[1], [2]], [[], [3]]], is_variable=True)
FIRST_BAGS, RANK_BAGS, OUT_STARTS = VARIABLE.bags().variable

# Changes to the tables or the bags, and what the error then says.
FAULTS = {
    r"ids\[4\] is 3, but the table of feature 1 has 3 rows": {"ids": ids([0, 1, 2, 0, 3, 1])},
    r"ids\[0\] is -2, but the table of feature 0 has 4 rows": {"ids": ids([-2, 1, 2, 0, 0, 1])},
    rf"ids\[5\] is {2**32}, but": {"ids": ids([0, 1, 2, 0, 0, 2**32])},
    rf"ids\[5\] is {-(2**63)}, but": {"ids": ids([0, 1, 2, 0, 0, -(2**63)])},
    "ids must have dtype int32 or int64, but has float32": {"ids": tensor(torch.zeros(6))},
    "offsets must run from 0 to 6, but runs from 0 to 7": {"offsets": ids([0, 2, 3, 5, 7])},
    r"offsets\[2\] is 1 after 2": {"offsets": ids([0, 2, 1, 5, 6])},
    "offsets has 3 bags, no multiple of the 2 features": {"offsets": ids([0, 2, 3, 6])},
    "pooling must be": {"pooling": 3},
    r"sample weights must have shape \[6\], but has \[5\]": {
        "sample_weights": tensor(torch.ones(5))
    },
    "weights must have dtype float32 or float16 or bfloat16": {
        "weights": tensor(torch.ones(17).double())
    },
    "feature 1 has 3 rows, but weights has room for 2": {"weights": tensor(torch.ones(16))},
    "feature 1 starts at 99, but weights has 17": {"starts": ids([0, 99])},
    "feature 0 starts at -1": {"starts": ids([-1, 8])},
    "starts must not be empty": {"starts": ids([])},
    r"columns\[2\] is 1 after 2": {"columns": ids([0, 2, 1])},
    r"columns must have shape \[3\]": {"columns": ids([0, 5])},
    "the widths add up to 4": {"columns": ids([0, 2, 4])},
    f"has width {2**40}, but the limit": {"columns": ids([0, 2**40, 2**41])},
    "first_rows holds -1": {"first_rows": ids([-1, 4, 7])},
}
VARIABLE_FAULTS = {
    "first_bags must run from 0 to 3": {"variable": [ids([0, 2, 4]), RANK_BAGS, OUT_STARTS]},
    r"rank_bags\[0\] must ascend to 2": {
        "variable": [FIRST_BAGS, ids([[0, 5, 2], [0, 0, 1]]), OUT_STARTS]
    },
    r"rank_bags\[1\] must run from 0 to 1": {
        "variable": [FIRST_BAGS, ids([[0, 1, 2], [0, 0, 2]]), OUT_STARTS]
    },
    r"rank_bags must have shape \[2, ranks": {"variable": [FIRST_BAGS, ids([0, 1, 2]), OUT_STARTS]},
    "gives rank 0 of feature 0 the elements 0 to 3": {
        "variable": [FIRST_BAGS, RANK_BAGS, ids([0, 3, 3, 4, 7])]
    },
    "out_starts must run from 0 to 7": {"variable": [FIRST_BAGS, RANK_BAGS, ids([0, 2, 2, 4, 9])]},
    "three tensors": {"variable": [FIRST_BAGS]},
    "a variable batch must be pooled": {"pooling": NONE},
}


def changed(group, changes):
    return group._replace(**{name: changes[name] for name in changes if name in group._fields})


def refuse_update(batch, message, changes):
    tables = changed(batch.tables(random_tables(batch.sizes)[0]), changes)
    optimizer = changed(optimizer_for(batch, ADAGRAD, 0.1), changes)
    grad = changes.get("grad", tensor(torch.ones(batch.shape)))
    written = [each for each in (tables.weights, optimizer.first) if each is not None]
    before = [each.clone() for each in written]
    with pytest.raises((IndexError, ValueError), match=message):
        ops.update_tables(tables, changed(batch.bags(), changes), grad, optimizer)
    for now, then in zip(written, before, strict=True):
        assert_same(now, then)


@pytest.mark.parametrize("message", FAULTS | VARIABLE_FAULTS)
def test_every_operator_refuses_a_bad_lookup(message):
    batch, changes = BATCH if message in FAULTS else VARIABLE, (FAULTS | VARIABLE_FAULTS)[message]
    tables = changed(batch.tables(random_tables(batch.sizes)[0]), changes)
    bags, grad = changed(batch.bags(), changes), tensor(torch.ones(batch.shape))
    for call in (
        lambda: ops.lookup(tables, bags, batch.shape[-1], FLOAT32),
        lambda: ops.lookup_weights_grad(tables, bags, grad),
        lambda: ops.lookup_tables_grad(tables, bags, grad),
    ):
        with pytest.raises(
            IndexError if message.startswith("ids\\") else ValueError, match=message
        ):
            call()
    refuse_update(batch, message, changes)


UPDATE_FAULTS = {
    r"grad must have shape \[2, 5\], but has \[3, 5\]": {"grad": tensor(torch.ones(3, 5))},
    "feature 1 needs 9 elements of the first state from 8 on": {"first": tensor(torch.zeros(16))},
    "feature 1 needs 9 elements of the first state from -1 on": {"first_starts": ids([0, -1])},
    "first state must have dtype float32": {"first": tensor(torch.zeros(17).half())},
    "this method needs first state": {"first": None},
    "this method has no first state": {"method": SGD},
    "method is none": {"method": 4},
    "step counts from 1, but is 0": {"step": tensor(0)},
    "only row-wise Adagrad has max_norm": {"max_norm": 1.0},
    "have weight decay": {"weight_decay": 0.1},
    r"share a table, but one gives it shape \[8, 2\] and the other \[5, 3\]": {
        "starts": ids([0, 0]),
        "first_rows": None,
    },
}


@pytest.mark.parametrize("message", UPDATE_FAULTS)
def test_a_refused_update_changes_nothing(message):
    refuse_update(BATCH, message, UPDATE_FAULTS[message])


def test_unpooled_tables_must_have_one_width():
    tables = BATCH.tables(random_tables(BATCH.sizes)[0])
    with pytest.raises(ValueError, match="must have width 2, but that of feature 1 has 3"):
        ops.lookup(tables, BATCH.bags()._replace(pooling=NONE), 2, FLOAT32)


@pytest.mark.parametrize(
    ("message", "changes"),
    [
        ("feature 1 has type 7, which is no row format", {"formats": tensor([2, 7], torch.uint8)}),
        ("row_alignment must be from 1", {"row_alignment": 0}),
        ("exponent bits", {"exponent_bits": 8}),
        ("but the table of feature 0 has 0 rows", {"row_alignment": 64}),
    ],
)
def test_bad_packing(message, changes):
    stored = [torch.zeros(rows, 4 + width, dtype=torch.uint8) for rows, width in BATCH.sizes]
    tables = BATCH.tables(stored)._replace(first_rows=None)
    packing = Packing(tensor([2, 2], torch.uint8))._replace(**changes)
    with pytest.raises((IndexError, ValueError), match=message):
        ops.lookup_packed(tables, packing, BATCH.bags(), 5, FLOAT32)

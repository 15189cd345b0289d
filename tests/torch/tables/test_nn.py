import copy
import warnings

import pytest
import torch
from torch.testing import assert_close

from sparsel import nn

SIZES = [(20, 5), (7, 16)]


def torch_bags(mode="sum"):
    return [torch.nn.EmbeddingBag(*size, mode=mode, sparse=True) for size in SIZES]


def random_lists():
    ids = [torch.randint(rows, (9,)) for rows, _ in SIZES]
    return ids, [torch.tensor([0, 2, 2, 7]), torch.tensor([0, 1, 5, 9])]


def random_ids(batch=6):
    return torch.randint(7, (batch, 2, 3))


def through_torch(bags, ids, offsets, weights=(None, None)):
    return torch.cat(
        [bag(*each) for bag, *each in zip(bags, ids, offsets, weights, strict=True)], 1
    )


@pytest.mark.parametrize("mode", ["sum", "mean"])
@pytest.mark.parametrize(
    ("ours", "theirs"), [(nn.SGD, torch.optim.SGD), (nn.Adagrad, torch.optim.Adagrad)]
)
@pytest.mark.parametrize("in_backward", [False, True])
def test_training_follows_torch_under_a_schedule(mode, ours, theirs, in_backward):
    bags = torch_bags(mode)
    tables = nn.FusedEmbeddingBags.from_modules(bags, ours(lr=0.1), update_in_backward=in_backward)
    optimizers = [tables.optimizer, theirs([bag.weight for bag in bags], lr=0.1)]
    schedules = [torch.optim.lr_scheduler.StepLR(each, 3, 0.5) for each in optimizers]
    for _ in range(10):
        ids, offsets = random_lists()
        outs = tables(ids, offsets), through_torch(bags, ids, offsets)
        assert_close(*outs)
        for out, optimizer, schedule in zip(outs, optimizers, schedules, strict=True):
            optimizer.zero_grad()
            out.square().sum().backward()
            optimizer.step()
            with warnings.catch_warnings():
                warnings.simplefilter("error")
                schedule.step()
    assert_close([tables.table(0), tables.table(1)], [bag.weight for bag in bags])


def test_adam_follows_adamw_where_every_row_is_read():
    bag = torch.nn.EmbeddingBag(4, 3, mode="sum")
    tables = nn.FusedEmbeddingBags.from_modules([bag], nn.Adam(0.1, weight_decay=0.2))
    optimizer, ids = (
        torch.optim.AdamW(bag.parameters(), 0.1, weight_decay=0.2),
        torch.arange(4).view(2, 2),
    )
    for _ in range(10):
        optimizer.zero_grad()
        (bag(ids).square().sum() + tables([ids]).square().sum()).backward()
        optimizer.step()
        tables.optimizer.step()
    assert_close(tables.table(0), bag.weight)


def test_options_of_rowwise_adagrad():
    optimizer = nn.RowwiseAdagrad(
        0.1, weight_decay=0.5, decoupled_weight_decay=True, max_gradient=1
    )
    tables = nn.FusedEmbeddingBags([(1, 4)], optimizer)
    tables.table(0).fill_(1)
    (tables(torch.tensor([[0]])).sum() * 100).backward()
    tables.optimizer.step()
    assert_close(tables.table(0), torch.full((1, 4), 0.85))
    assert tables.state_dict()["row_sum"].tolist() == [1]


def test_the_three_forms_of_a_batch_agree():
    bags, ids, weights = torch_bags(), random_ids(), torch.rand(6, 2, 3, requires_grad=True)
    tables = nn.FusedEmbeddingBags.from_modules(bags, nn.SGD()).eval()
    expected = through_torch(bags, ids.unbind(1), [None, None], weights.unbind(1))
    by_feature = [each.transpose(0, 1).flatten() for each in (ids, weights)]
    for out in (
        tables(ids, per_sample_weights=weights),
        tables(ids.unbind(1), per_sample_weights=weights.unbind(1)),
        tables(by_feature[0], torch.arange(0, 37, 3), by_feature[1]),
    ):
        assert_close(out, expected)
        gradients = (
            torch.autograd.grad(each.sum(), weights, retain_graph=True) for each in (out, expected)
        )
        assert_close(*gradients)
    assert_close(tables(ids[:, :, 0]), tables(ids[:, :, :1]))
    assert tables(ids[:0]).shape == (0, 21)


def test_modules_with_one_weight_share_a_table():
    embedding = torch.nn.Embedding(5, 3)
    tables = nn.FusedEmbeddingBags.from_modules([embedding, embedding], nn.SGD(1))
    out = tables([torch.tensor([1]), torch.tensor([1])])
    assert_close(out, embedding.weight[[1, 1]])
    out.sum().backward()
    tables.optimizer.step()
    assert tables.sizes == ((5, 3),)
    assert_close(tables.table(0)[1], embedding.weight[1] - 2)


def test_two_lookups_in_one_backward_pass_both_update():
    tables = nn.FusedEmbeddingBags([(2, 3)], nn.SGD(1), update_in_backward=True)
    before, ids = tables.table(0).clone(), torch.tensor([[0]])
    (tables(ids) + tables(ids)).sum().backward()
    assert_close(tables.table(0), before - torch.tensor([[2], [0]]))


@pytest.mark.parametrize("freeze", [torch.nn.Module.eval, lambda m: m.requires_grad_(False)])
def test_frozen_tables_stay_but_sample_weights_get_gradients(freeze):
    tables, weights = (
        freeze(nn.FusedEmbeddingBags(SIZES, nn.Adam())),
        torch.ones(6, 2, 3, requires_grad=True),
    )
    before = copy.deepcopy(tables.state_dict())
    tables(random_ids(), per_sample_weights=weights).sum().backward()
    tables.optimizer.step()
    assert_close(tables.state_dict(), before, rtol=0, atol=0)
    assert weights.grad.abs().min() > 0


def test_an_optimizer_over_all_parameters_leaves_the_tables_alone():
    model = torch.nn.Sequential(nn.FusedEmbeddingBags(SIZES, nn.SGD(0)), torch.nn.Linear(21, 1))
    before, optimizer = model[0].weight.clone(), torch.optim.AdamW(model.parameters())
    model(random_ids()).sum().backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    optimizer.step()
    assert torch.equal(model[0].weight, before)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_to_converts_the_tables_but_not_the_state(dtype):
    tables = nn.FusedEmbeddingBags(SIZES, nn.Adagrad())
    tables(random_ids()).sum().backward()
    tables.optimizer.step()
    squares, generator, ids = tables.sum.clone(), torch.get_rng_state(), torch.ones(3, 2).long()
    tables.to(dtype)
    assert_close(tables.sum, squares, rtol=0, atol=0)
    out = tables(ids)
    out.sum().backward()
    tables.optimizer.step()
    assert out.dtype == tables.weight.dtype == dtype
    assert torch.equal(torch.get_rng_state(), generator)


def test_tables_made_on_the_meta_device():
    tables = nn.FusedEmbeddingBags(SIZES, nn.Adam(), device="meta")
    assert tables(random_ids().to("meta")).shape == (6, 21)
    tables.to_empty(device="cpu").reset_parameters()
    assert_close(
        tables(torch.tensor([[3, 4]]))[0], torch.cat([tables.table(0)[3], tables.table(1)[4]])
    )


def test_inference_mode_and_autocast():
    tables, ids = nn.FusedEmbeddingBags(SIZES, nn.SGD()), random_ids()
    with torch.inference_mode():
        expected, their_ids = tables(ids), ids.clone()
    with torch.autocast("cpu"):
        out = tables(their_ids)
    assert_close(out, expected)
    out.sum().backward()
    tables.optimizer.step()
    assert tables.step == 1


@pytest.mark.parametrize("as_lists", [False, True])
@pytest.mark.parametrize("in_backward", [False, True])
def test_a_compiled_model_trains_alike_and_follows_the_rate(as_lists, in_backward):
    tables = nn.FusedEmbeddingBags(SIZES, nn.Adam(0.1), update_in_backward=in_backward)
    eager = torch.nn.Sequential(tables, torch.nn.Linear(21, 1))
    twin = copy.deepcopy(eager)
    torch.compiler.reset()
    compiled = torch.compile(twin, fullgraph=True, dynamic=True, backend="aot_eager")
    for step in range(1, 13):  # More rates and sizes than the compiler would specialise for.
        ids = random_ids(step + 3)
        for model, tables in ((eager, eager[0]), (compiled, twin[0])):
            tables.optimizer.param_groups[0]["lr"] = 0.1 / step
            model(list(ids.unbind(1)) if as_lists else ids).square().sum().backward()
            tables.optimizer.step()
    assert twin[0].step == 12
    assert_close(twin.state_dict(), eager.state_dict())


@pytest.mark.parametrize(
    ("name", "error"),
    [("int8", 0.015), ("int4", 0.25), ("int2", 1.2), ("float16", 0.002), ("float32", 0)],
)
def test_quantized_tables_are_near_and_read_what_they_show(name, error):
    tables, ids = nn.FusedEmbeddingBags(SIZES, nn.SGD(), mode="mean"), random_ids()
    quantized = nn.QuantizedEmbeddingBags.from_float(tables, name)
    for table in range(2):
        assert_close(quantized.table(table), tables.table(table), rtol=0, atol=error)
        tables.table(table).copy_(quantized.table(table))
    assert_close(quantized(ids), tables(ids))
    assert_close(torch.compile(quantized, fullgraph=True, backend="aot_eager")(ids), tables(ids))
    assert_close(quantized.half()(ids), tables(ids).half())


def fused(**options):
    return nn.FusedEmbeddingBags(**{"sizes": SIZES, "optimizer": nn.SGD()} | options)


def from_bag(**options):
    return nn.FusedEmbeddingBags.from_modules([torch.nn.EmbeddingBag(3, 2, **options)], nn.SGD())


def quantize(value):
    return nn.QuantizedEmbeddingBags.from_float(
        [torch.nn.Embedding.from_pretrained(torch.tensor([[0], [value]]))]
    )


ONE = torch.tensor([0])
MISTAKES = {
    r"sizes\[1\] must be \(rows, width\)": lambda: fused(sizes=[(2, 3), (0, 3)]),
    "at least one table": lambda: fused(sizes=[]),
    "optimizer must be made by": lambda: fused(optimizer="adam"),
    "mode must be 'sum', 'mean' or 'none', but is 'max'": lambda: from_bag(mode="max"),
    "module 0 has padding_idx=0": lambda: from_bag(padding_idx=0),
    "needs tables of one width": lambda: fused(mode="none"),
    r"feature_tables\[1\] is 2": lambda: fused(feature_tables=[0, 2]),
    "not torch.float64": lambda: fused().double(),
    "lr must be finite and not negative, but is nan": lambda: nn.SGD(float("nan")),
    "takes no parameters": lambda: nn.SGD(fused().parameters()),
    "list or tuple of tensors": lambda: fused()([[0], [1]]),
    "but is torch.int8": lambda: nn.QuantizedEmbeddingBags(SIZES, torch.int8),
    "betas must be": lambda: nn.Adam(betas=(0.9, 1)),
    r"ids must have shape \[batch, 2\]": lambda: fused()(torch.zeros(4, 3).long()),
    "one tensor for each of 2 features, but has 1": lambda: fused()([ONE]),
    "feature 1 has 2 bags, but feature 0 has 1": lambda: fused()([ONE, ONE.repeat(2)]),
    "offsets must start with 0": lambda: fused()([ONE, ONE], [ONE, ONE + 1]),
    "the table of feature 1 has 7 rows": lambda: fused()(torch.tensor([[7, 7]])),
    "a format must be one of": lambda: nn.QuantizedEmbeddingBags(SIZES, "int3"),
    "row 1 of table 0 has values from nan": lambda: quantize(float("nan")),
    "which int8 cannot hold": lambda: quantize(1e6),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_are_named(message):
    with pytest.raises((IndexError, RuntimeError, TypeError, ValueError), match=message):
        MISTAKES[message]()


@pytest.mark.parametrize("width", [2, 4])
def test_a_table_that_no_feature_reads_is_no_part_of_its_neighbour(width):
    sizes = [(2, 4), (3, width), (2, 4)]
    tables = fused(sizes=sizes, optimizer=nn.RowwiseAdagrad(), feature_tables=[0, 2])
    for each in (tables, nn.QuantizedEmbeddingBags.from_float(tables)):
        with pytest.raises(IndexError, match="the table of feature 0 has 2 rows"):
            each(torch.tensor([[2, 0]]))
    tables(torch.tensor([[1, 0]])).sum().backward()
    torch.nn.utils.clip_grad_value_(tables.parameters(), 0.5)
    tables.optimizer.step()
    assert tables.row_sum.tolist() == [0, 0.25, 0, 0, 0, 0.25, 0]


def test_frozen_modules_stay_frozen():
    frozen = torch.nn.EmbeddingBag.from_pretrained(torch.ones(3, 2))
    assert not nn.FusedEmbeddingBags.from_modules([frozen], nn.SGD())(ONE[None]).requires_grad
    with pytest.raises(ValueError, match="some modules are frozen"):
        nn.FusedEmbeddingBags.from_modules([frozen, torch.nn.EmbeddingBag(3, 2)], nn.SGD())


def test_a_gradient_that_needs_the_old_rows_fails():
    tables, ids = fused(update_in_backward=True), random_ids()
    hidden, weights = torch.ones(5, requires_grad=True), torch.ones(6, 2, 3, requires_grad=True)
    for earlier in (lambda: tables.table(0) @ hidden, lambda: tables(ids, None, weights)):
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            (earlier().sum() + tables(ids).sum()).backward()


def test_a_parameter_can_be_copied_into_a_table():
    tables, source = fused(), torch.nn.Embedding(*SIZES[1])
    tables.table(-1).copy_(source.weight)
    assert torch.equal(tables.table(1), source.weight)
    assert tables.weight.grad_fn is None


def padded_bags():
    """Bags with padding at either end, with only padding, and with no ids at all."""
    return torch.tensor([3, -1, -1, 0, 5, -1, -1, 2, 2, -1, 4]), torch.tensor([0, 2, 5, 7, 7, 11])


@pytest.mark.parametrize(
    "transform",
    [
        lambda tables: tables,
        lambda tables: torch.compile(tables, fullgraph=True, backend="aot_eager"),
        lambda tables: torch.jit.trace(
            tables, (torch.tensor([1]), torch.tensor([0, 1])), check_trace=False
        ),
    ],
    ids=["eager", "compiled", "traced without padding"],
)
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_padding_does_not_count_in_a_mean(transform):
    tables, (ids, offsets) = (
        fused(sizes=[(6, 5)], optimizer=nn.SGD(0.5), mode="mean"),
        padded_bags(),
    )
    rows = torch.cat([tables.table(0), torch.zeros(1, 5)]).requires_grad_()
    expected = torch.nn.functional.embedding_bag(
        ids % 7, rows, offsets, mode="mean", include_last_offset=True, padding_idx=6
    )
    quantized = nn.QuantizedEmbeddingBags.from_float(tables, "float32")
    assert_close(transform(quantized)(ids, offsets), expected)
    out, grad = transform(tables)(ids, offsets), torch.randn(5, 5)
    assert_close(out, expected)
    assert torch.equal(out[0], rows[3])
    torch.autograd.backward([out, expected], [grad, grad])
    tables.optimizer.step()
    assert_close(tables.table(0), (rows - 0.5 * rows.grad)[:6])


def test_a_weighted_mean_divides_by_the_ids_that_do_not_pad():
    tables, weights = (
        fused(sizes=[(6, 5)], mode="mean"),
        torch.full((1, 1, 3), 4.0).requires_grad_(),
    )
    rows = tables.table(0).clone()
    out = tables(torch.tensor([[[3, -1, 1]]]), None, weights)
    assert_close(out[0], 2 * (rows[3] + rows[1]))
    out.sum().backward()
    assert_close(weights.grad.flatten(), torch.stack([rows[3], rows[0] * 0, rows[1]]).sum(1) / 2)


@pytest.mark.parametrize("offsets", [[0, 9, 2], [-4, 1, 2], [0, 1, 7]])
def test_bad_offsets_of_a_padded_mean_are_named(offsets):
    with pytest.raises(ValueError, match="lookup: offsets must"):
        fused(mode="mean")(torch.tensor([3, -1]), torch.tensor(offsets))


def test_nan_among_numbers_is_not_quantized():
    source = torch.nn.Embedding.from_pretrained(torch.tensor([[0, 1, 2], [0, torch.nan, 5]]))
    with pytest.raises(ValueError, match="row 1 of table 0 has values from nan"):
        nn.QuantizedEmbeddingBags.from_float([source], "int4")

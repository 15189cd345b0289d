"""A table's `.grad` is what torch gives, however it is made, read or written."""

import copy
import gc
import pickle
import threading
import weakref

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from sparsel._takeover import Unrecognised, embeddings
from sparsel._takeover.embeddings import backward, buffers
from tests.torch.embeddings.sides import check_both, rows_known, taken_over
from tests.torch.takeover.operators import largest_allocation, operators_called

t = torch.tensor
DTYPES = [torch.float32, torch.float64, torch.bfloat16]


def whole(*shape, dtype=torch.float32):
    return torch.randint(-2, 3, shape).to(dtype)


def dense_gradients(lookup, dtype):
    table, found = whole(9, 5, dtype=dtype).requires_grad_(), []
    for _ in range(3):
        table.grad = None
        out = lookup(table)
        out.backward(whole(*out.shape, dtype=dtype))
        found += [table.grad.is_sparse, table.grad.to_dense().clone()]
    return found


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0,), (12,), (3, 2, 2)])
@pytest.mark.parametrize(
    "options", [{}, {"padding_idx": -7}, {"scale_grad_by_freq": True}, {"sparse": True}]
)
def test_embedding(dtype, shape, options):
    def lookup(table):
        return functional.embedding(torch.randint(9, shape, dtype=torch.int32), table, **options)

    loose = {"atol": 0.02, "rtol": 0.02} if dtype == torch.bfloat16 else {}
    check_both(lambda: dense_gradients(lookup, dtype), **loose)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("mode", ["sum", "weighted", "mean", "max"])
@pytest.mark.parametrize("offsets", [None, [0, 0, 5, 6, 12], [0, 3, 3, 7]])
@pytest.mark.parametrize(
    "options",
    [{}, {"padding_idx": 2}, {"include_last_offset": True}, {"sparse": True, "padding_idx": 0}],
)
def test_embedding_bag(dtype, mode, offsets, options):
    options = options | ({"sparse": False} if mode == "max" else {})
    if offsets and options.get("include_last_offset"):
        offsets = [*offsets, 12]

    def lookup(table):
        ids = torch.randint(9, (3, 4) if offsets is None else (12,))
        weights = whole(*ids.shape, dtype=dtype) if mode == "weighted" else None
        given = {"mode": mode.replace("weighted", "sum"), "per_sample_weights": weights} | options
        return functional.embedding_bag(ids, table, offsets and t(offsets), **given)

    loose = {"atol": 0.03, "rtol": 0.03} if dtype == torch.bfloat16 else {}
    check_both(lambda: dense_gradients(lookup, dtype), **loose)


def loss_of(table):
    rows = functional.embedding(torch.randint(len(table), [4]), table)
    return (rows * whole(*rows.shape)).sum()


def assigned(grad):
    grad.data = torch.ones_like(grad)


def kept_by_hook(table, register):
    seen = []
    loss = loss_of(table)
    handle = register(table, loss.grad_fn.next_functions[0][0].next_functions[0][0], seen)
    loss.backward()
    handle.remove()
    return [torch.from_dlpack(each).clone() for each in seen]


def double(grads, *_):
    grads[0].mul_(2)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("padding", [None, 0, -1])
@pytest.mark.parametrize("index", [torch.int32, torch.int64])
def test_a_small_table_gets_an_ordinary_gradient(dtype, padding, index):
    ids = torch.randint(6, [4, 10], dtype=index).t()

    def gradient():
        table = whole(6, 3).to(dtype).requires_grad_()
        functional.embedding(ids, table, padding).backward(
            ids[..., None].expand(10, 4, 3).to(dtype)
        )
        return table

    expected = gradient().grad
    with taken_over(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(backward, "FEWEST_ELEMENTS", 100)
        with operators_called() as called:
            table = gradient()
    assert "sparsel::segment_reduce" in called
    assert torch.equal(table.grad, expected)
    assert rows_known(table) is None


def expanded_entries():
    """Torch adds these to a dense tensor by a loop of its own."""
    return torch.sparse_coo_tensor([[1, 4]], torch.ones(()).expand(2, 6), (6, 6))


def in_mode(mode, table):
    with mode:
        loss_of(table).backward()


USES = {
    "add": lambda w: w.grad.add_(1),
    "through data": lambda w: w.grad.data.add_(1),
    "data assigned": lambda w: assigned(w.grad),
    "through numpy": lambda w: w.grad.numpy().__iadd__(1).sum().item(),
    "through dlpack": lambda w: torch.from_dlpack(torch.to_dlpack(w.grad)).add_(1),
    "through its storage": lambda w: t([]).set_(w.grad.untyped_storage()).add_(1),
    "a row": lambda w: w.grad[3].fill_(5),
    "zeroed": lambda w: w.grad.zero_(),
    "kept": lambda w: w.grad,
    "a view kept": lambda w: w.grad[2:],
    "lazily cloned": lambda w: (w.grad._lazy_clone(), loss_of(w).backward())[0],
    "replaced": lambda w: setattr(w, "grad", w.grad + 1),
    "transposed": lambda w: setattr(w, "grad", w.grad.t()),
    "negated": lambda w: setattr(w, "grad", w.grad._neg_view()),
    "shared": lambda w: w.grad.share_memory_().add_(1),
    "pickled": lambda w: pickle.loads(pickle.dumps(w.grad)),
    "copied": lambda w: copy.deepcopy(w.grad),
    "accumulated": lambda w: (w.grad[:], loss_of(w).backward())[0],
    "two lookups": lambda w: (loss_of(w) + loss_of(w)).backward(),
    "tied": lambda w: (loss_of(w) + (w @ whole(6)).sum() + loss_of(w)).backward(),
    "a penalty first": lambda w: (w.sum() + loss_of(w)).backward(),
    "a sparse lookup too": lambda w: (
        loss_of(w) + functional.embedding(t([1]), w, sparse=True).sum()
    ).backward(),
    "a sparse gradient later": lambda w: (
        w.gather(0, t([[1, 2]]), sparse_grad=True).sum().backward()
    ),
    "less a sparse matrix": lambda w: w.grad.sub_(expanded_entries(), alpha=2),
    "as out": lambda w: torch.add(w.grad, expanded_entries(), out=w.grad),
    "plus products": lambda w: w.grad.addbmm_(whole(2, 6, 3), whole(2, 3, 6), beta=2),
    "computed": lambda w: loss_of(w * 2).backward(),
    "autograd.grad": lambda w: torch.autograd.grad(loss_of(w) + loss_of(w), w),
    "inputs named": lambda w: loss_of(w).backward(inputs=[w]),
    "second order": lambda w: (
        torch.autograd.grad(loss_of(w) ** 2, w, create_graph=True)[0].square().sum().backward()
    ),
    "func": lambda w: torch.func.grad(loss_of)(w.detach()),
    "checkpoint": lambda w: checkpoint(loss_of, w, use_reentrant=False).backward(),
    "reentrant": lambda w: checkpoint(loss_of, w, use_reentrant=True).backward(),
    "anomaly mode": lambda w: in_mode(torch.autograd.set_detect_anomaly(True), w),
    "dispatch mode": lambda w: in_mode(FlopCounterMode(display=False), w),
    "tensor hook": lambda w: kept_by_hook(w, lambda w, _, seen: w.register_hook(seen.append)),
    "node hook": lambda w: kept_by_hook(
        w, lambda _, node, seen: node.register_hook(lambda grads, _: seen.append(grads[0]))
    ),
    "node hook writes": lambda w: kept_by_hook(w, lambda _, node, __: node.register_hook(double)),
    "clipped": lambda w: torch.nn.utils.clip_grad_norm_(w, 0.5),
    "clipped twice": lambda w: torch.nn.utils.clip_grad_norm_([w, w], 0.5, torch.inf),
    "least norm": lambda w: torch.nn.utils.get_total_norm(w.grad, -torch.inf),
    "clipped by NaN": lambda w: torch.nn.utils.clip_grads_with_norm_(w, 1, t(torch.nan)),
    "clamped": lambda w: torch.nn.utils.clip_grad_value_(iter([w]), 0.5),
    "clamped below zero": lambda w: torch.nn.utils.clip_grad_value_(w, -0.5),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.filterwarnings("ignore:Anomaly Detection")
def test_a_use_of_the_gradient(use):
    def program():
        table = torch.nn.Parameter(whole(6, 6))
        optimizer, found = torch.optim.SGD([table], 0.5), []
        for turn in range(3):
            optimizer.zero_grad()
            loss_of(table).backward()
            found.append(USES[use](table) if turn < 2 else None)
            found.append(table.grad.clone())
            optimizer.step()
        return found, table

    check_both(program)


def test_the_rows_are_known_until_something_else_writes():
    table = torch.nn.Embedding(9, 4)
    with taken_over():
        (table(t([3, 1])).sum() + table(t([3, 5])).sum()).backward()
        address = torch._C._data_address(table.weight.grad)
        table(t([7])).sum().backward()
        torch.nn.utils.clip_grad_norm_(table.parameters(), 1)
        torch.nn.utils.clip_grad_value_(table.parameters(), 0.1)
        table.weight.grad.square().sum()
        assert rows_known(table.weight) == [1, 3, 5, 7]
        table.zero_grad()
        table(t([2])).sum().backward()
        assert rows_known(table.weight) == [2]
        assert torch._C._data_address(table.weight.grad) == address
        table.weight.grad.data[0] = 1
        assert rows_known(table.weight) is None


@pytest.mark.parametrize("optimizer", [torch.optim.SGD, torch.optim.Adagrad, torch.optim.Adam])
@pytest.mark.filterwarnings("ignore:Anomaly Detection")
def test_a_step_allocates_nothing_of_the_tables_size(optimizer):
    table = torch.nn.EmbeddingBag(20_000, 16)
    optimizer = optimizer(table.parameters(), 0.1)

    def step():
        optimizer.zero_grad()
        for ids in torch.randint(20_000, [2, 8, 3]):
            with torch.autograd.set_detect_anomaly(True):
                (table(ids).sum() + table(ids + 0).sum()).backward()
        torch.nn.utils.clip_grad_norm_(table.parameters(), 1)
        optimizer.step()

    with taken_over():
        step()
        assert largest_allocation(step) < 20_000


@pytest.mark.filterwarnings("ignore:Error detected")
def test_anomaly_mode_finds_nan():
    with taken_over(), torch.autograd.set_detect_anomaly(True):
        out = torch.nn.Embedding(3, 1)(t([1]))
        with pytest.raises(RuntimeError, match="'EmbeddingBackward0' returned nan"):
            out.backward(t([[torch.nan]]))


def test_the_buffer_dies_with_its_table_which_can_still_be_swapped():
    table = torch.nn.Embedding(9, 4)
    with taken_over():
        table(t([1])).sum().backward()
    buffer = weakref.ref(buffers.buffer_of(table.weight))
    gc.disable()
    try:
        torch.utils.swap_tensors(table.weight, torch.nn.Parameter(torch.ones(2)))
        assert buffer() is None
    finally:
        gc.enable()


def test_slices_of_one_tensor_keep_no_more_than_its_size():
    whole_table = torch.zeros(100, 4)
    with taken_over():
        for first in range(60):
            loss_of(whole_table[first : first + 40].requires_grad_()).backward()
    assert len(buffers._by_storage[whole_table.untyped_storage()]) <= 2


def test_threads_lose_no_gradient():
    table = torch.nn.Embedding(50, 3)

    def work():
        for row in range(50):
            table(t([row, 0])).sum().backward()

    with taken_over():
        threads = [threading.Thread(target=work) for _ in range(4)]
        for action in (threading.Thread.start, threading.Thread.join):
            list(map(action, threads))
    assert_close(table.weight.grad[:, 0], t([204.0] + [4] * 49))


def test_another_torch_is_left_alone(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "_lazy_clone", torch.Tensor.clone)
    with pytest.raises(Unrecognised):
        embeddings.replacements()


@pytest.mark.parametrize(("bag", "entries"), [(1, 8), (4, 2)])
def test_only_long_bags_sum_their_sparse_gradient(bag, entries):
    table = whole(6, 3).requires_grad_()
    with taken_over(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(backward, "FEWEST_IDS_IN_A_BAG", 2)
        ids = torch.arange(8).view(-1, bag) % 2
        functional.embedding_bag(ids, table, mode="sum", sparse=True).sum().backward()
    assert table.grad._nnz() == entries
    assert table.grad.to_dense()[:, 0].tolist() == [4, 4, 0, 0, 0, 0]

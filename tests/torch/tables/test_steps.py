"""Fused tables train as `torch.nn.EmbeddingBag` does in the same loop."""

import copy
import gc
import pickle
import signal
import threading
import time
import weakref

import pytest
import torch
import torch.distributed as dist
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils import clip_grad_norm_, clip_grad_value_
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from sparsel import nn
from sparsel._ops.tables import ops
from tests.torch.distributed.ranks import run_ranks
from tests.torch.takeover.operators import largest_allocation

t = torch.tensor
FIRST = t([[0]])


def ones(optimizer=nn.SGD, rows=3, **options):
    tables = nn.FusedEmbeddingBags([(rows, 2)], optimizer(0.1), **options)
    tables.table(0).fill_(1)
    return tables


def first_row(tables):
    assert tables.table(0)[1:].eq(1).all()
    return pytest.approx(tables.table(0)[0, 0].item(), abs=1e-6)


@pytest.mark.parametrize(("factor", "row"), [(1, 0.9), (torch.inf, 1)])
@pytest.mark.parametrize("unscales", [False, True])
@pytest.mark.parametrize("steppers", ["own", "other", "own other", "other own"])
def test_a_scaler(factor, row, unscales, steppers):
    tables, scaler, bias = ones(), torch.amp.GradScaler("cpu"), torch.ones(1, requires_grad=True)
    other = torch.optim.Adam([tables.weight, bias])
    optimizers = [{"own": tables.optimizer, "other": other}[name] for name in steppers.split()]
    scaler.scale(tables(FIRST).sum() * factor + bias.sum()).backward()
    for optimizer in optimizers if unscales else []:
        scaler.unscale_(optimizer)
    for optimizer in optimizers:
        scaler.step(optimizer)
    scaler.update()
    assert first_row(tables) == row
    assert tables.state_dict()["step"] == (row != 1)


def test_a_skipped_step_leaves_nothing_behind():
    tables, scaler = ones(), torch.amp.GradScaler("cpu")
    for factor in (1000, 0.5):
        with torch.autocast("cpu", torch.float16):
            scaler.scale((tables(FIRST) @ torch.ones(2, 1)).float().sum() * factor).backward()
        scaler.step(tables.optimizer)
        scaler.update()
    assert first_row(tables) == 0.95


def test_what_a_scaler_would_spoil_is_refused():
    for tables in (ones(update_in_backward=True), ones(lambda lr: nn.SGD(lr, max_gradient=1))):
        scaler = torch.amp.GradScaler("cpu")
        scaler.scale(tables(FIRST).sum()).backward()
        with pytest.raises(RuntimeError, match="GradScaler"):
            scaler.step(tables.optimizer)


def test_clipping():
    tables = ones()
    (tables(FIRST).sum() * 1000).backward()
    assert clip_grad_norm_(tables.parameters(), 1) == pytest.approx(1000 * 2**0.5)
    tables.optimizer.step()
    assert first_row(tables) == 1 - 0.1 / 2**0.5


def test_micro_batches_make_one_step():
    tables = ones(nn.Adagrad)
    for _ in range(100):
        tables(FIRST).sum().backward()
    assert len(tables.weight.grad.gradient.parts) < 70
    for _ in range(2):
        tables.optimizer.step()
    assert first_row(tables) == 0.9
    assert (tables.step, tables.sum[0], tables.weight.grad) == (1, 100**2, None)


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_the_gradient_of_other_tensors_trains_nothing(backend):
    tables, weights = ones(), torch.ones(1, 1, requires_grad=True)
    model = torch.compile(tables, backend=backend, fullgraph=True) if backend else tables
    assert torch.autograd.grad(model(FIRST, None, weights).sum(), weights)[0] == 2
    model(FIRST, None, weights).sum().backward(inputs=[weights])
    tables.optimizer.step()
    assert first_row(tables.eval()) == 1
    model.train()(FIRST, None, weights).sum().backward()
    tables.optimizer.step()
    assert first_row(tables) == 0.9


@pytest.mark.parametrize("reentrant", [False, True])
def test_two_checkpointed_blocks_see_the_rows_as_they_were_read(reentrant):
    tables, x = ones(), torch.ones(1, 2, requires_grad=True)
    hidden = x
    for _ in range(2):
        hidden = checkpoint(lambda h: h * tables(FIRST), hidden, use_reentrant=reentrant)
    hidden.sum().backward()
    tables.optimizer.step()
    assert (x.grad.tolist(), first_row(tables)) == ([[1, 1]], 0.8)


def test_a_frozen_weight():
    tables, scale = ones(), torch.ones((), requires_grad=True)
    tables.weight.requires_grad_(False)
    (tables(FIRST).sum() * scale).backward()
    tables.optimizer.step()
    assert first_row(tables) == 1


def test_threads_lose_no_update():
    tables = ones()
    tables.optimizer.param_groups[0]["lr"] = 1

    def work():
        for _ in range(100):
            tables(FIRST).sum().backward()
            tables.optimizer.step()

    threads = [threading.Thread(target=work) for _ in range(4)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert first_row(tables) == -399


def test_a_thread_may_read_the_gradient_during_a_step():
    tables, done = ones(), threading.Event()

    def watch():
        while not done.wait(0):
            _ = tables.weight.grad
            time.sleep(0)

    watcher = threading.Thread(target=watch)
    watcher.start()
    for _ in range(300):
        tables(FIRST).sum().backward()
        tables.optimizer.step()
    done.set()
    watcher.join()
    assert tables.step == 300


@pytest.mark.parametrize("in_backward", [False, True])
def test_an_interrupt_waits_for_the_whole_update(in_backward, monkeypatch):
    def interrupted(*args, update=ops.step_tables):
        update(*args)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(ops, "step_tables", interrupted)
    tables = ones(update_in_backward=in_backward)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            tables.optimizer.step(lambda: tables(FIRST).sum().backward())
    finally:
        signal.signal(signal.SIGINT, before)
    tables.optimizer.step()
    assert (first_row(tables), tables.step) == (0.9, 1)


@pytest.mark.parametrize("with_closure", [False, True])
@pytest.mark.parametrize("steppers", ["other", "own other", "other own"])
def test_another_optimizer_that_holds_the_tables_has_them_step_once(with_closure, steppers):
    tables = ones()
    optimizers = {"own": tables.optimizer, "other": torch.optim.AdamW(tables.parameters(), 5)}
    first, *others = (optimizers[name] for name in steppers.split())

    def backward():
        tables(FIRST).sum().backward()

    first.step(closure=backward) if with_closure else first.step(backward())
    for optimizer in others:
        optimizer.step()
    assert (first_row(tables), optimizers["other"].state) == (0.9, {})


@pytest.mark.parametrize(
    "finish",
    [torch.nn.Module.eval, torch.nn.Module.state_dict, nn.QuantizedEmbeddingBags.from_float],
)
def test_a_program_that_never_steps_is_told(finish):
    tables = ones()
    tables(FIRST).sum().backward()
    tables.zero_grad()
    with pytest.raises(RuntimeError, match=r"optimizer.step\(\) .* update_in_backward=True"):
        finish(tables)
    tables.optimizer.zero_grad()
    finish(tables)
    tables.train().optimizer.step(lambda: tables(FIRST).sum().backward())
    tables(FIRST).sum().backward()
    finish(tables)


def test_a_pickle_of_tables_that_never_stepped_is_told_too():
    tables = ones()
    tables(FIRST).sum().backward()
    with pytest.raises(RuntimeError, match="no step"):
        pickle.loads(pickle.dumps(tables)).eval()


@pytest.mark.parametrize(
    "change",
    [
        lambda tables: setattr(tables, "weight", torch.nn.Parameter(torch.ones(6))),
        lambda tables: setattr(tables, "optimizer", nn.SGD(0.1)),
        copy.copy,
    ],
)
def test_tables_go_on_learning_after(change):
    tables = ones()
    change(tables)
    tables.optimizer.step(lambda: tables(FIRST).sum().backward())
    assert first_row(tables) == 0.9


def test_what_would_stop_the_learning_is_refused():
    tables = ones()
    with pytest.raises(TypeError, match="state of SGD only"):
        tables.optimizer = nn.Adam()
    with pytest.raises(TypeError, match=r"plain Parameter of shape \[6\]"):
        tables.weight = torch.nn.Parameter(torch.ones(5))
    optimizer = tables.optimizer
    tables(FIRST).sum().backward()
    del tables
    with pytest.raises(RuntimeError, match="no longer exist"):
        optimizer.step()


def test_scaling_a_sum_of_gradients_leaves_its_terms():
    tables = ones()
    tables(FIRST).sum().backward()
    total = (tables.weight.grad + tables.weight.grad).div_(4)
    tables.optimizer.step()
    assert (total[0], first_row(tables)) == (0.5, 0.9)


def test_a_step_after_the_scaler_has_skipped_another_changes_nothing():
    tables, scaler = ones(), torch.amp.GradScaler("cpu")
    scaler.scale(tables(FIRST).sum() * torch.inf).backward()
    scaler.step(torch.optim.Adam(tables.parameters()))
    tables.optimizer.step()
    assert first_row(tables) == 1


def test_an_optimizer_that_repeats_its_closure_has_them_step_once():
    tables, scale = ones(), torch.ones((), requires_grad=True)
    optimizer = torch.optim.LBFGS([tables.weight, scale])

    def closure():
        optimizer.zero_grad()
        (loss := tables(FIRST).sum() + scale**4).backward()
        return loss

    optimizer.step(closure)
    assert first_row(tables) == 0.9


def test_a_refilled_batch_and_a_conversion_keep_the_gradient():
    tables, ids, grad = ones(), FIRST.clone(), torch.ones(1, 2)
    tables(ids).backward(grad)
    ids += 1
    grad *= 7
    tables.half().float().optimizer.step()
    assert first_row(tables) == 0.9


def test_the_tables_die_with_their_module():
    tables = ones()
    tables(FIRST).sum().backward()
    weight = weakref.ref(tables.weight.untyped_storage())
    gc.disable()
    try:
        del tables
        assert weight() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_a_step_allocates_nothing_of_the_tables_size(backend):
    tables, scaler = ones(nn.Adam, 50_000), torch.amp.GradScaler("cpu")
    model = torch.compile(tables, backend=backend, fullgraph=True) if backend else tables

    def step():
        for ids in torch.randint(50_000, [2, 8, 1]):
            scaler.scale(model(ids).sum() + model(ids).sum()).backward()
        scaler.unscale_(tables.optimizer)
        clip_grad_norm_(tables.parameters(), 1)
        clip_grad_value_(tables.parameters(), 0.1)
        scaler.step(tables.optimizer)
        scaler.update()
        tables.optimizer.zero_grad(set_to_none=False)

    if backend is None:
        assert largest_allocation(step) < 20_000
    else:
        model(FIRST).sum().backward()
        assert tables.weight.grad.gradient.dense is None


def test_two_equal_lookups_in_a_compiled_graph_both_count():
    tables = ones()
    torch.compile(lambda: tables(FIRST) + tables(FIRST), backend="aot_eager")().sum().backward()
    tables.optimizer.step()
    assert first_row(tables) == 0.8


class Plain(torch.nn.Module):
    """The same tables in torch: three features, of which the first and the last share one."""

    def __init__(self, mode):
        super().__init__()
        self.mode, self.widths = mode, (3, 3 if mode == "none" else 5)
        self.weight = torch.nn.Parameter(torch.randn(7 * sum(self.widths)))
        self.optimizer = torch.optim.Adagrad(self.parameters(), 0.1, eps=0.01)

    def fused(self):
        sizes, optimizer = [(7, width) for width in self.widths], nn.Adagrad(0.1, eps=0.01)
        tables = nn.FusedEmbeddingBags(sizes, optimizer, mode=self.mode, feature_tables=[1, 0, 1])
        tables.weight.data.copy_(self.weight)
        return tables

    def forward(self, ids, offsets=None, weights=None):
        tables = self.weight.split([7 * width for width in self.widths])
        rows = [tables[table].view(7, -1)[ids[:, at]] for at, table in enumerate([1, 0, 1])]
        if self.mode == "none":
            return torch.cat(rows).flatten(0, 1)
        if weights is not None:
            rows = [each * weights[:, at, :, None] for at, each in enumerate(rows)]
        return torch.cat([getattr(each, self.mode)(1) for each in rows], 1)


def loss_of(model, is_weighted=False):
    is_weighted &= all(getattr(each, "mode", None) != "none" for each in model.modules())
    ids = torch.randint(7, [int(torch.randint(4, ())), 3, 2])
    weights = torch.rand(ids.shape)
    return model(ids, None, weights if is_weighted else None).sin().sum()


def step(model):
    model.optimizer.step()
    model.optimizer.zero_grad()


def assign(grad):
    grad.data = torch.ones(grad.shape)


ACTIONS = {
    "step": step,
    "backward": lambda m: loss_of(m).backward(),
    "two lookups": lambda m: (loss_of(m, True) + loss_of(m)).backward(),
    "penalty": lambda m: m.weight.square().sum().backward(),
    "lookup and penalty": lambda m: (loss_of(m) + m.weight[:9].sum()).backward(),
    "clip": lambda m: clip_grad_norm_(m.parameters(), 0.5),
    "clip in one call": lambda m: clip_grad_norm_(m.parameters(), 0.5, 1, foreach=True),
    "clamp": lambda m: clip_grad_value_(m.parameters(), 0.3),
    "divide": lambda m: m.weight.grad.data.div_(3).clone(),
    "zero": lambda m: m.zero_grad(set_to_none=False),
    "read": lambda m: m.weight.grad.clone(),
    "numpy": lambda m: m.weight.grad.numpy().__iadd__(1).tolist(),
    "edit": lambda m: m.weight.grad[3:9].fill_(2).clone(),
    "assign": lambda m: assign(m.weight.grad),
    "replace": lambda m: setattr(m.weight, "grad", m.weight.grad + 1),
    "copy": lambda m: copy.deepcopy(m.weight.grad),
    "hook": lambda m: m.weight.register_hook(lambda grad: grad * 2) and None,
}


@settings(max_examples=150)
@given(
    st.sampled_from(["sum", "mean", "none"]), st.lists(st.sampled_from(list(ACTIONS)), max_size=8)
)
def test_any_loop_follows_torch(mode, actions):
    torch.manual_seed(0)
    plain, outcomes = Plain(mode), []
    for model in (plain.fused(), plain):
        torch.manual_seed(1)
        seen = []
        for action in [*actions, "step"]:
            if model.weight.grad is None:
                loss_of(model).backward()
            seen.append(ACTIONS[action](model))
        outcomes.append((seen, model.weight))
    assert_close(*outcomes, atol=1e-5, rtol=1e-4)


class Scored(torch.nn.Module):
    def __init__(self, tables):
        super().__init__()
        self.tables, self.is_read = tables, True
        self.scale = torch.nn.Parameter(torch.ones(()))

    def forward(self, *batch):
        return self.tables(*batch) * self.scale if self.is_read else self.scale * 1


def replicated(rank):
    tables = ones(rows=50_000)
    model = DistributedDataParallel(tables)
    for _ in range(2):
        step = largest_allocation(lambda: model(t([[rank]])).sum().backward())
        tables.optimizer.step()
    assert step < 20_000
    assert_close(tables.table(0)[:3, 0], t([0.9, 0.9, 1]))

    for mode in ("sum", "none"):
        torch.manual_seed(rank)
        plain = Plain(mode)
        for each in (fused := plain.fused(), plain):
            model = DistributedDataParallel(Scored(each), find_unused_parameters=True)
            torch.manual_seed(rank)
            for turn in range(4):
                model.module.is_read = rank == 0 or turn != 2
                with model.no_sync():
                    loss_of(model).backward()
                loss_of(model, True).backward()
                clip_grad_norm_(model.parameters(), 1)
                each.optimizer.step()
                model.zero_grad()
        assert_close(fused.weight, plain.weight)
        first = fused.weight.detach().clone()
        dist.broadcast(first, 0)
        assert torch.equal(fused.weight, first)

    with pytest.raises(RuntimeError, match="leave out update_in_backward"):
        DistributedDataParallel(ones(update_in_backward=True))(FIRST)


def test_two_ranks_step_by_the_mean_gradient():
    run_ranks(replicated, 2, backend="gloo")


@pytest.mark.parametrize("mode", ["sum", "none"])
def test_a_large_gradient_may_be_refilled_before_the_step(mode):
    tables = nn.FusedEmbeddingBags([(3, 1024)], nn.SGD(lr=1), mode=mode)
    tables.table(0).zero_()
    ids = torch.arange(1024)[:, None] % 2
    out = tables(ids)
    grad = (ids + 1.0).repeat(1, 1024).view_as(out)
    out.backward(grad)
    grad.zero_()
    tables.optimizer.step()
    assert torch.equal(tables.table(0), torch.tensor([[-512.0], [-1024], [0]]).expand(3, 1024))

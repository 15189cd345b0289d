"""Whole training loops end with torch's weights and torch's state."""

import copy
import functools
import re

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import optim

from sparsel._takeover.embeddings import steps
from tests.processes import SPARSEL, profile_rows, run
from tests.torch.distributed.ranks import run_ranks
from tests.torch.embeddings.sides import check_both, taken_over

# A larger eps keeps the rounding of a gradient that cancels from deciding a whole step.
DENSE = [
    (optim.SGD, {}),
    (optim.SGD, {"momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}),
    (optim.SGD, {"momentum": 0.9, "nesterov": True, "maximize": True, "foreach": True}),
    (optim.Adagrad, {"eps": 0.01, "lr_decay": 0.1, "initial_accumulator_value": 0.2}),
    (optim.Adagrad, {"eps": 0.01, "weight_decay": 0.1, "fused": True}),
    (optim.Adam, {"eps": 0.01}),
    (optim.Adam, {"eps": 0.01, "weight_decay": 0.1, "amsgrad": True, "betas": (0.0, 0.5)}),
    (optim.AdamW, {"eps": 0.01, "maximize": True, "fused": True}),
    (optim.AdamW, {"eps": 0.01, "lr": torch.tensor(0.02)}),
    (optim.RMSprop, {"eps": 0.01}),
    (optim.RMSprop, {"eps": 0.01, "momentum": 0.5, "centered": True, "weight_decay": 0.1}),
]
SPARSE = [
    (optim.SGD, {"maximize": True}),
    (optim.Adagrad, {"eps": 0.01, "lr_decay": 0.1}),
    (optim.SparseAdam, {"eps": 0.01}),
]
OPTIMIZERS = [(*each, False) for each in DENSE] + [(*each, True) for each in SPARSE]
CLOSE = {"atol": 2e-5, "rtol": 1e-4}


class Model(torch.nn.Module):
    def __init__(self, sparse):
        super().__init__()
        self.users = torch.nn.Embedding(30, 6, sparse=sparse, padding_idx=0)
        self.items = torch.nn.EmbeddingBag(20, 6, sparse=sparse)

    def forward(self, is_tied=False):
        users, bags = torch.randint(30, [2, 5]), torch.randint(20, [5, 3])
        scores = ((self.users(users[0]) - self.users(users[1])) * self.items(bags)).sum(1)
        loss = scores.sin().mean()
        return loss + (self.users.weight @ self.items.weight.T).sin().mean() if is_tied else loss


def outcome(model, optimizer):
    return model.state_dict(), optimizer.state_dict()["state"]


@pytest.mark.parametrize(("kind", "options", "sparse"), OPTIMIZERS)
def test_an_optimizer(kind, options, sparse, monkeypatch):
    calls = []
    monkeypatch.setattr(steps, "step_rows", lambda *a, f=steps.step_rows: calls.append(f(*a)))

    def program():
        model = Model(sparse)
        optimizer = kind(model.parameters(), **{"lr": 0.05} | copy.deepcopy(options))
        schedule = optim.lr_scheduler.StepLR(optimizer, 5, 0.5)
        for _ in range(20):
            optimizer.zero_grad()
            optimizer.step(lambda: model().backward())
            schedule.step()
        return outcome(model, optimizer)

    check_both(program, **CLOSE)
    assert len(calls) >= 38


class Loop:
    def __init__(self, kind, options, sparse):
        self.model, self.sparse = Model(sparse), sparse
        self.build = functools.partial(kind, **{"lr": 0.05} | copy.deepcopy(options))
        self.optimizer = self.build(self.model.parameters())
        self.scaler, self.seen = torch.amp.GradScaler("cpu"), []

    def gradients(self):
        return [each.grad for each in self.model.parameters() if each.grad is not None]

    def backward(self):
        self.model().backward()

    def tied(self):
        self.model(is_tied=not self.sparse).backward()

    def step(self):
        self.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()

    def step_alone(self):
        self.optimizer.step()

    def zero_in_place(self):
        self.optimizer.zero_grad(set_to_none=False)

    def clip(self):
        if not self.sparse:
            self.seen.append(torch.nn.utils.clip_grad_norm_(self.model.parameters(), 0.3))

    def scaled(self, factor=1):
        self.optimizer.zero_grad()
        self.scaler.scale(self.model() * factor).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()

    def overflow(self):
        self.scaled(torch.inf)

    def edit(self):
        for grad in self.gradients():
            grad.mul_(0.5) if self.sparse else grad.data[1].add_(0.5)

    def hook(self):
        self.model.items.weight.register_hook(lambda grad: grad * 0.5)

    def keep(self):
        self.seen += [each.to_dense() for each in self.gradients()]

    def look(self):
        self.seen.append(copy.deepcopy(outcome(self.model, self.optimizer)))

    def resume(self):
        weights, state = copy.deepcopy((self.model.state_dict(), self.optimizer.state_dict()))
        self.model = Model(self.sparse)
        self.optimizer = self.build(self.model.parameters())
        self.model.load_state_dict(weights)
        self.optimizer.load_state_dict(state)


ACTIONS = [name for name in vars(Loop) if name[0] != "_" and name != "gradients"] + ["step"] * 3


@settings(max_examples=120)
@given(st.sampled_from(OPTIMIZERS), st.lists(st.sampled_from(ACTIONS), min_size=5, max_size=14))
def test_any_loop(optimizer, actions):
    def program():
        loop = Loop(*optimizer)
        for action in [*actions, "step"]:
            getattr(loop, action)()
        return outcome(loop.model, loop.optimizer), loop.seen

    check_both(program, **CLOSE)


def test_adagrad_without_eps_spoils_unread_rows_as_in_torch():
    def program():
        loop = Loop(optim.Adagrad, {"eps": 0}, False)
        loop.step()
        return loop.model.items.weight.isnan()

    check_both(program)


def test_a_step_invalidates_a_graph_that_needs_the_old_weights():
    with taken_over():
        loop = Loop(optim.Adam, {}, False)
        earlier = loop.model.users.weight.square().sum()
        loop.step()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            earlier.backward()


@pytest.mark.parametrize(
    ("kind", "options"), [(optim.Adam, {}), (optim.Adagrad, {"weight_decay": 1})]
)
def test_what_torch_refuses_is_refused_in_its_words(kind, options):
    with pytest.raises(RuntimeError) as theirs:
        Loop(kind, options, True).step()
    with taken_over(), pytest.raises(RuntimeError, match=re.escape(str(theirs.value))):
        Loop(kind, options, True).step()


def test_a_compiled_loop():
    def program():
        torch.compiler.reset()
        table = torch.nn.Embedding(9, 4)
        optimizer = optim.Adam(table.parameters(), 0.1, eps=0.01)

        @torch.compile(backend="eager")
        def step(ids):
            optimizer.zero_grad()
            table(ids).sin().sum().backward()
            torch.nn.utils.clip_grad_norm_(table.parameters(), 1)
            optimizer.step()

        for ids in torch.randint(9, [3, 4]):
            step(ids)
        return outcome(table, optimizer)

    check_both(program, **CLOSE)


def replicated(rank):
    def program(sparse, **options):
        model = torch.nn.parallel.DistributedDataParallel(Model(sparse), **options)
        optimizer = optim.Adagrad(model.parameters(), 0.1, eps=0.01)
        torch.manual_seed(rank)
        for _ in range(4):
            optimizer.zero_grad()
            with model.no_sync():
                model().backward()
            model().backward()
            optimizer.step()
        return outcome(model, optimizer)

    for sparse, as_views in ((False, False), (False, True), (True, False)):
        check_both(functools.partial(program, sparse, gradient_as_bucket_view=as_views), **CLOSE)


def test_two_ranks():
    run_ranks(replicated, 2, backend="gloo")


PROGRAM = """
import torch

tables = torch.nn.ModuleList(torch.nn.Embedding(rows, 32) for rows in (9999, 9999, 5))
optimizer = torch.optim.Adam(tables.parameters())
for _ in range(3):
    optimizer.zero_grad()
    sum(table(torch.tensor([1])).sum() for table in tables).backward()
    tables[1].weight.grad.mul_(2)
    optimizer.step()
"""


def test_the_profile_of_an_unchanged_program():
    report = run(SPARSEL, "run", "--profile", "-c", PROGRAM).stderr
    rows = profile_rows(report)
    assert rows["torch.optim.adam", "sparsel", "cpu back end"] == 3
    assert rows["embedding.backward", "sparsel", "cpu back end"] == 6
    assert rows["embedding.backward", "original", "it is too small to gain"] == 3
    assert "A table's gradient was written to after the backward pass" in report

"""Every backward pass, in each way that autograd can run one."""

import copy
import random

import pytest
import torch
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

from sparsel import nn
from sparsel.fbgemm._serving import SUPPORT, originals
from tests.torch.backward_modes import NEUTRAL_MODES, Absent, loss_of, plainly, without_gradient
from tests.torch.fbgemm.calls import Draw, assert_equal, map_tensors
from tests.torch.fbgemm.table_calls import ALL_CALLS, NOT_IN_FBGEMM_CPU, parameters

ops, t = torch.ops.fbgemm, torch.tensor
OPERATORS = [name for name in ALL_CALLS if SUPPORT[name].gradients]
MODULES = ["sum", "mean", "none"]

pytestmark = pytest.mark.filterwarnings(
    "ignore:Anomaly Detection", "ignore:.*an autograd kernel was not registered"
)


def operator_case(name):
    """A function of the leaves, the leaves, and whatever its backward pass may update."""
    trained = {"placeholder_autograd_tensor", *SUPPORT[name].gradients.split(", ")}
    places = [at for at, each in enumerate(parameters(name)) if each in trained]
    for seed in range(1000):
        arguments = ALL_CALLS[name](Draw(random.Random(seed), for_fbgemm=True, dtype=torch.float32))
        given = [arguments[at] for at in places]
        is_whole = name != "permute_2D_sparse_data" or (  # FBGEMM's gradient needs as much.
            sorted(arguments[0].tolist()) == list(range(len(arguments[1])))
            and all(each is not None and len(each) == arguments[1].sum() for each in given)
        )
        if is_whole and all(each is not None for each in given) and given[-1].numel() > 2:
            break

    def function(*leaves):
        filled = dict(enumerate(arguments)) | dict(zip(places, leaves, strict=True))
        outs = tree_leaves(getattr(ops, name)(*filled.values()))
        return tuple(each for each in outs if each is not None and each.is_floating_point())

    return function, [each.clone().requires_grad_() for each in given], arguments


def module_case(mode, is_weighted=True):
    torch.manual_seed(0)
    tables = nn.FusedEmbeddingBags(
        [(5, 4), (3, 4)], nn.Adam(lr=0.1), mode=mode, update_in_backward=True
    )
    ids, weights = t([[[3, -1], [0, 2]], [[4, 4], [1, 1]]]), torch.rand(2, 2, 2)
    leaves = [weights.requires_grad_(), torch.rand((), requires_grad=True)]
    return (
        lambda weights, scale: (tables(ids, None, weights if is_weighted else None) * scale,),
        leaves,
        list(tables.buffers()),
    )


def case(name):
    return module_case(name) if name in MODULES else operator_case(name)


def of_the_first_result(function, leaves):
    loss_of(function(*leaves)[:1]).backward()


def after(mode, function, leaves, state):
    mode(function, leaves)
    return [each.grad for each in leaves], map_tensors(torch.Tensor.detach, state)


@pytest.mark.parametrize("name", OPERATORS + MODULES)
@pytest.mark.parametrize("mode", NEUTRAL_MODES)
def test_a_mode_changes_no_gradient_and_no_update(name, mode):
    assert_equal(after(mode, *case(name)), after(plainly, *case(name)))


@pytest.mark.parametrize("name", OPERATORS + MODULES)
def test_a_retained_graph_runs_again(name):
    def twice(function, leaves):
        outs = [each for each in function(*leaves) if each.requires_grad]
        for is_retained in (True, False):
            torch.autograd.backward(outs, [*map(torch.ones_like, outs)], retain_graph=is_retained)

    def two_graphs(function, leaves):
        for outs in (function(*leaves), function(*leaves)):
            sum(each.sum() for each in outs).backward()

    # A module's second pass cannot differentiate sample weights, as the rows have changed.
    cases = [module_case(name, False) if name in MODULES else case(name) for _ in range(2)]
    actual, expected = after(twice, *cases[0]), after(two_graphs, *cases[1])
    assert_equal(actual, expected)


@pytest.mark.parametrize("name", [each for each in OPERATORS if each not in NOT_IN_FBGEMM_CPU])
@pytest.mark.parametrize("mode", [without_gradient, of_the_first_result])
def test_an_absent_gradient_is_treated_as_by_the_original(name, mode):
    with originals():
        expected = after(mode, *case(name))
    torch.testing.assert_close(after(mode, *case(name)), expected)


@pytest.mark.parametrize("name", [each for each in OPERATORS if each in NOT_IN_FBGEMM_CPU])
def test_an_absent_gradient_counts_as_zeros_where_there_is_no_original(name):
    grads, _ = after(without_gradient, *case(name))
    assert grads[-1].eq(0).all()


@pytest.mark.parametrize("mode", MODULES)
def test_an_absent_gradient_is_no_step_of_a_module(mode):
    tables = nn.FusedEmbeddingBags([(5, 4)], nn.Adam(lr=0.1, weight_decay=0.5), mode=mode)
    before, weights = copy.deepcopy(tables.state_dict()), torch.ones(2, 1, requires_grad=True)
    Absent.apply(tables(t([[3], [1]]), None, weights)).backward()
    tables.optimizer.step()
    assert weights.grad is None
    assert_equal(tables.state_dict(), before)


@pytest.mark.parametrize("name", OPERATORS + MODULES)
def test_only_what_a_hook_unpacks_is_read(name):
    def with_spoiled_sources(function, leaves):
        def pack(tensor):
            sources.append(tensor)
            return tensor.detach().clone()

        sources = []
        with torch.autograd.graph.saved_tensors_hooks(pack, lambda each: each):
            loss = loss_of(function(*leaves))
        for each in sources:
            each.data.zero_()
        loss.backward()

    assert_equal(after(with_spoiled_sources, *case(name))[0], after(plainly, *case(name))[0])


def test_values_and_weights_of_a_permutation_under_a_checkpoint():
    def loss(values, weights):
        _, *moved = ops.permute_2D_sparse_data(t([1, 0]).int(), t([[2], [1]]), values, weights)
        return (moved[0] * moved[1]).sum()

    leaves = t([1.0, 2, 3], requires_grad=True), t([4.0, 5, 6], requires_grad=True)
    checkpoint(loss, *leaves, use_reentrant=False).backward()
    assert [each.grad.tolist() for each in leaves] == [[4, 5, 6], [1, 2, 3]]

"""Compiled, scripted, traced, exported and transformed programs give what eager ones do."""

import sys

import pytest
import torch
from torch import Tensor
from torch.testing import assert_close

import torch_cluster as tc
import torch_scatter as ts
from pyg_lib import ops
from tests.processes import run


def sums(x: Tensor, index: Tensor, ptr: Tensor) -> list[Tensor]:
    return [
        ts.scatter_add(x, index, 0),
        ts.scatter_mean(x.t(), index, dim_size=4),
        ts.scatter_softmax(x, index, 0),
        ts.scatter_log_softmax(x, index, 0),
        ts.scatter_std(x, index, 0),
        ts.scatter_logsumexp(x, index, 0, dim_size=3),
    ]


def reductions(x: Tensor, index: Tensor, ptr: Tensor) -> list[Tensor]:
    out = torch.zeros_like(x[:3])
    ts.scatter_max(x, index, 0, out)
    return [
        out,
        ts.scatter_min(x, index, 0)[1],
        ts.scatter(x, index.unsqueeze(1).repeat(1, 2), 0, dim_size=3, reduce="max"),
        ts.segment_coo(x, index, dim_size=3, reduce="mean"),
        ts.segment_csr(x, ptr, reduce="max"),
        ts.gather_csr(x[:3], ptr),
        ops.softmax_csr(x, ptr),
    ]


def products(x: Tensor, index: Tensor, ptr: Tensor) -> list[Tensor]:
    sizes, is_open = torch.tensor([2, 3]), torch.tensor([1, 0], dtype=torch.uint8)
    basis, ids = ops.spline_basis(x.sigmoid(), sizes, is_open, 1)
    return [
        ops.segment_matmul(x, ptr, x.view(3, 2, 2), x[:3]),
        ops.spline_weighting(x, x.view(6, 2, 1), basis, ids),
        ops.sampled_mul(x, x, index),
    ]


def searches(x: Tensor, index: Tensor, ptr: Tensor) -> list[Tensor]:
    return [
        x * 2,
        tc.knn_graph(x, 2, index),
        tc.radius(x, x + 0.1, 2.0, index, index),
        tc.fps(x, index, 0.5, False),
        tc.nearest(x, x[:2]),
        tc.grid_cluster(x, torch.ones(2)),
        ops.knn(x, x, 2, ptr, ptr, True),
    ]


def samples(x: Tensor, index: Tensor, ptr: Tensor) -> list[Tensor]:
    """On pairs of nodes, where nothing is left to chance."""
    row, col = torch.arange(4), torch.tensor([1, 0, 3, 2])
    walks = tc.random_walk(row, col, index, 3, 2.0, 0.5)
    assert isinstance(walks, Tensor)
    return [x * 2, walks, tc.graclus_cluster(row, col), tc.neighbor_sampler(index, ptr, 9.0)]


PROGRAMS = [sums, reductions, products, searches, samples]
INDICES = torch.tensor([0, 0, 0, 2, 2, 2]), torch.tensor([0, 3, 3, 6])


def loss(results):
    return sum((each * each).sum() for each in results if each.is_floating_point())


def outcome(program, seed=0):
    x = torch.randn(6, 2, generator=torch.Generator().manual_seed(seed), requires_grad=True)
    results = program(x, *INDICES)
    return results, torch.autograd.grad(loss(results), x)


@pytest.mark.parametrize("program", PROGRAMS)
def test_compiled(program):
    assert_close(
        outcome(torch.compile(program, fullgraph=True, backend="aot_eager")), outcome(program)
    )


def of_unknown_lengths(x, index, ptr):
    centres, edges = tc.fps(x, index, 0.5, False), tc.radius_graph(x, 1.5, index)
    rows, by = x[edges[0]], edges[1]
    return [
        tc.radius(x, x[centres], 1.0, index, index[centres]),
        tc.knn(x, x[centres], 2, torch.zeros_like(index)),
        ops.knn(x, x[centres], 2, ptr.unique()[::2]),
        *(
            each(rows, by, 0)
            for each in (ts.scatter_mean, ts.scatter_softmax, ts.scatter_logsumexp)
        ),
        ts.scatter_max(rows, by, 0)[0],
        *(
            each(x, index, 0, dim_size=index.max() + 2)
            for each in (ts.scatter_add, ts.scatter_softmax)
        ),
    ]


@pytest.mark.parametrize("fullgraph", [False, True])
def test_lengths_that_depend_on_data(fullgraph):
    torch.compiler.reset()
    compiled = torch.compile(of_unknown_lengths, fullgraph=fullgraph, backend="aot_eager")
    assert_close(outcome(compiled), outcome(of_unknown_lengths))


@pytest.mark.parametrize("program", PROGRAMS)
def test_scripted(program):
    assert_close(outcome(torch.jit.script(program)), outcome(program))


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("program", PROGRAMS[:4])
def test_traced(program):
    traced = torch.jit.trace(lambda *given: tuple(program(*given)), (torch.randn(6, 2), *INDICES))
    assert "sparsel::" not in str(traced.inlined_graph)
    assert_close(outcome(traced, 1), outcome(program, 1))


@pytest.mark.parametrize("program", PROGRAMS[:3])
def test_transformed_and_in_inference_mode(program):
    x = torch.randn(6, 2, generator=torch.Generator().manual_seed(0))
    results, (gradient,) = outcome(program)
    assert_close(torch.func.grad(lambda x: loss(program(x, *INDICES)))(x), gradient)
    with torch.inference_mode():
        assert_close(program(x, *INDICES), results)


def test_a_script_of_sums_loads_with_only_torch(tmp_path):
    torch.jit.script(sums).save(str(tmp_path / "sums.pt"))
    run(sys.executable, "-c", "import torch; torch.jit.load('sums.pt')", cwd=tmp_path)


def test_autocast_changes_no_reduction():
    with torch.autocast("cpu"):
        mixed = [outcome(program) for program in PROGRAMS]
    assert_close(mixed, [outcome(program) for program in PROGRAMS])


@pytest.mark.parametrize(
    "search",
    [lambda x, index, ptr: tc.knn(x, x, 2, index), lambda x, index, ptr: ops.knn(x, x, 2, ptr)],
)
def test_several_clouds_on_one_side_are_refused(search):
    with pytest.raises(ValueError, match="several clouds"):
        search(torch.randn(6, 2), *INDICES)
    with pytest.raises(
        (ValueError, RuntimeError), match=r"several clouds|Runtime assertion failed"
    ):
        torch.compile(search, backend="aot_eager")(torch.randn(6, 2), *INDICES)

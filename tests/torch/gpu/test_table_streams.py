"""A training step on the tables never makes the host wait, so a graph can capture it."""

import copy

import pytest
import torch

from sparsel import nn


@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_captured_step_reads_new_ids_and_counts_its_steps(dtype, as_list):
    module = nn.FusedEmbeddingBags([(50, 64), (9, 12)], nn.Adam(0.1), device="cuda", dtype=dtype)
    ids = torch.randint(9, [200, 2, 3], device="cuda")

    def step(tables):
        tables(ids.unbind(1) if as_list else ids).square().sum().backward()
        tables.optimizer.step()

    step(module)  # Loads the kernels.
    twin, graph = copy.deepcopy(module), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step(module)
    for _ in range(3):
        ids.random_(9)
        graph.replay()
        step(twin)
    torch.testing.assert_close(module.state_dict(), twin.state_dict(), rtol=0, atol=0)


def test_a_captured_step_raises_after_a_bad_id_and_then_goes_on():
    module = nn.FusedEmbeddingBags([(9, 4)], nn.SGD(0.1), device="cuda")
    ids, graph = torch.randint(9, [20, 1], device="cuda"), torch.cuda.CUDAGraph()

    def step():
        module(ids).sum().backward()
        module.optimizer.step()

    step()
    with torch.cuda.graph(graph):
        step()
    ids[3] = 9
    graph.replay()
    assert module.step.item() == 1
    ids[3] = 0
    with pytest.raises(IndexError, match=r"CUDAGraph.replay: .*ids\[3\] is 9"):
        graph.replay()
    graph.replay()
    assert module.step.item() == 2

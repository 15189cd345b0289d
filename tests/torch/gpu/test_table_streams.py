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

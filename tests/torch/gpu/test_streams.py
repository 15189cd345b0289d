"""Work goes to the current stream, makes the host wait only for a size, and can be captured."""

import sys

import pytest
import torch

from sparsel._ops.graph import ops
from tests.processes import run
from tests.torch.gpu.matrices import assert_same, on_cpu, skewed, whole_numbers

LONG_SLEEP = 10**9  # Cycles, so about half a second.


def without_waits(rowptr, col, value, mat):
    value, mat = value.clone().requires_grad_(), mat.clone().requires_grad_()
    out = ops.spmm(rowptr, col, value, mat, "sum") + ops.spmm(rowptr, col, value, mat, "max")
    row, (m, n) = ops.ptr2ind(rowptr, len(col)), (len(out), len(mat))
    return [
        out.detach(),
        *torch.autograd.grad(out, (value, mat), out.detach().sign()),
        ops.ind2ptr(row, m),
        ops.survey(row, col),
        *ops.sort_coo(col, row, value.detach(), n, m),
        *ops.transpose(rowptr, col, value.detach(), n),
    ]


def test_a_side_stream_is_used_and_the_host_does_not_wait():
    matrix, mat = skewed(), whole_numbers(2500, 32)
    with torch.cuda.stream(torch.cuda.Stream()) as _:
        side = torch.cuda.current_stream()
        side.wait_stream(torch.cuda.default_stream())
        # Loading a kernel, or growing one of torch's pools, may wait. So all of it is rehearsed:
        # twice, as the first pass keeps patterns and the later ones use them.
        for cycles in (1, 1, LONG_SLEEP):
            results = None
            side.synchronize()
            torch.cuda._sleep(cycles)
            mat.neg_()  # Another stream would read the matrix before this.
            results = without_waits(*matrix, mat)
        assert not side.query()
    side.synchronize()
    assert_same(results, without_waits(*on_cpu(*matrix, mat)))


def test_a_captured_graph_reads_new_indices_and_values():
    (rowptr, col, value), mat = skewed(), whole_numbers(2500, 64)
    without_waits(rowptr, col, value, mat)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = without_waits(rowptr, col, value, mat)
    for _ in range(2):
        col.random_(2500)
        mat.copy_(whole_numbers(2500, 64))
        graph.replay()
        assert_same(results, without_waits(*on_cpu(rowptr, col, value, mat)))


def test_a_replayed_graph_records_its_faults():
    (rowptr, col, value), mat = skewed(), whole_numbers(2500, 4)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        ops.spmm(rowptr, col, value, mat, "sum")
    rowptr[0] = 1
    graph.replay()
    torch.cuda.synchronize()
    with pytest.raises(ValueError, match=r"earlier call of spmm.*rowptr must run from 0"):
        ops.ptr2ind(rowptr, len(col))


def test_the_first_call_of_a_process_can_be_captured():
    program = """if True:
        import torch
        from sparsel._ops.graph import ops
        rowptr, col = torch.tensor([0, 2]).cuda(), torch.tensor([0, 1]).cuda()
        mat, graph = torch.ones(2, 4).cuda(), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            out = ops.spmm(rowptr, col, None, mat, "sum")
        graph.replay()
        print(out.sum().item())
    """
    assert run(sys.executable, "-c", program).stdout == "8.0\n"


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_an_unknown_size_cannot_be_captured():
    _, col, _ = skewed()
    mask = col > 5
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(ValueError, match="capture"):
        ops.filter_entries(col, col, None, mask)


def test_it_loads_where_no_card_is_visible():
    program = """if True:
        import torch
        from sparsel._ops.graph import ops
        print(torch.cuda.is_available(), ops.ind2ptr(torch.tensor([1]), 2).tolist())
    """
    result = run(sys.executable, "-c", program, env={"CUDA_VISIBLE_DEVICES": ""})
    assert result.stdout == "False [0, 0, 1]\n"

"""A bad index is skipped and recorded, and a later call raises."""

import sys

import pytest
import torch

from sparsel import nn
from sparsel._ops import backends, faults
from sparsel._ops.graph import ops
from sparsel._ops.segments import cache
from tests.processes import run
from tests.torch.gpu.matrices import DEVICE, assert_same, skewed, whole_numbers


def next_call():
    torch.get_device_module(DEVICE).synchronize()
    return ops.ind2ptr(torch.tensor([1], device=DEVICE), 2).tolist()


def test_a_bad_id_is_skipped_and_the_next_call_raises_once():
    (rowptr, col, value), mat = skewed(), whole_numbers(2500, 32)
    bad = col.clone()
    bad[700::3] = 2500
    out = ops.spmm(rowptr, bad, value, mat, "sum")
    with pytest.raises(IndexError, match=r"earlier call of spmm.*col\[700\] is 2500, outside"):
        next_call()
    assert next_call() == [0, 0, 1]
    assert_same(out, ops.spmm(rowptr, col, value * (bad == col), mat, "sum"))


def test_a_call_that_waits_for_a_size_raises_at_once():
    rowptr, col, value = skewed()
    with pytest.raises(IndexError, match=r"^select_rows: index\[0\] is -1, outside"):
        ops.select_rows(rowptr, col, value, torch.tensor([-1], device=DEVICE))
    assert next_call() == [0, 0, 1]


@pytest.mark.parametrize("in_backward", [False, True])
def test_a_refused_update_counts_no_step(in_backward):
    tables = nn.FusedEmbeddingBags(
        [(5, 4)], nn.Adam(), update_in_backward=in_backward, device=DEVICE
    )
    ids = torch.tensor([[1], [2]], device=DEVICE)

    def step(spoils):
        out = tables(ids)
        if spoils:  # Only the update sees this, so nothing can have raised before it.
            ids.data[1] = 5
        out.sum().backward()
        tables.optimizer.step()

    step(False)
    before = {name: value.clone() for name, value in tables.state_dict().items()}
    step(True)
    with pytest.raises(IndexError, match=r"earlier call of update_tables.*ids\[1\] is 5"):
        next_call()
    assert_same(tables.state_dict(), before)
    assert tables.step.item() == 1


def test_a_bad_batch_raises_once_and_costs_no_other():
    tables, raised = nn.FusedEmbeddingBags([(5, 4)], nn.Adam(), device=DEVICE), []
    for last in (2, 7, 2, 2, 2):
        out = tables(torch.tensor([[1], [last]], device=DEVICE))
        out.sum().backward()
        torch.get_device_module(DEVICE).synchronize()
        try:
            tables.optimizer.step()
        except IndexError:
            raised.append(last)
    assert (raised, tables.step.item()) == ([7], 4)


def test_a_replay_raises_the_fault_of_an_earlier_one(monkeypatch):
    class Graph:
        def replay(self):
            return "replayed"

    monkeypatch.setattr(faults, "_graph_classes", lambda _: [Graph])
    faults.watch_library(backends.gpu_libraries()[DEVICE.type], DEVICE.type)
    assert Graph().replay() == "replayed"
    ops.ind2ptr(torch.tensor([2], device=DEVICE), 2)
    torch.get_device_module(DEVICE).synchronize()
    with pytest.raises(IndexError, match=r"^Graph.replay: .*earlier call of ind2ptr.*is 2"):
        Graph().replay()
    assert Graph().replay() == "replayed"


def test_the_fault_of_a_programs_last_call_is_told():
    program = f"""if True:
        import torch
        from sparsel._ops.graph import ops
        ops.ind2ptr(torch.tensor([2], device="{DEVICE}"), 2)
    """
    told = run(sys.executable, "-c", program).stderr
    assert "sparsel: as the program ended: found on the GPU in an earlier call of ind2ptr" in told


def test_memory_that_needed_mending_is_grouped_anew_from_then_on():
    rowptr, col, _ = skewed()
    first = cache.transposed_pattern(rowptr, col, 2500)
    col.data[0] += 1
    assert cache.transposed_pattern(rowptr, col, 2500) is first
    torch.get_device_module(DEVICE).synchronize()
    later = [cache.transposed_pattern(rowptr, col, 2500) for _ in range(2)]
    assert later[0] is not later[1]
    assert_same(later, [first, first])

"""What the shared cases cannot show of the Triton back end. It needs the plugin chipless.py."""

import contextlib
import functools
import signal
import sys

import pytest
import torch

import sparsel.fbgemm  # noqa: F401
from sparsel import _triton, nn
from sparsel._check import cases, child, command, verdicts
from sparsel._ops import routes
from sparsel._ops.graph import ops
from sparsel._triton import calls, targets
from tests.processes import ROOT, profile_rows, run
from tests.torch.ops.cases import DEVICE, ids, tensor
from tests.torch.triton import chipless

CHIPLESS = "import tests.torch.devices.simulated, tests.torch.triton.chipless\n"
CPU = torch.device("cpu")


@functools.cache
def all_cases():
    torch.manual_seed(0)
    made = (
        case
        for make in cases.CASES.values()
        for case in make(16 if targets.is_interpreted() else 300)
    )
    return [case for case in made if case.kernel in _triton.KERNELS and "int32" not in case.detail]


@pytest.fixture(autouse=True)
def _as_in_production(monkeypatch):
    monkeypatch.setenv("SPARSEL_SYNC_CHECKS", "0")


@pytest.mark.parametrize("case", all_cases(), ids=lambda case: case.label)
def test_a_kernel_is_launched_and_agrees_with_the_cpu(case):
    before, operator = len(chipless.launched), child._usual(case.kernel)
    actual = child._outcome(operator, case, DEVICE, waits=True)
    assert len(chipless.launched) > before
    assert case.is_refused or routes.last_route() == "triton"
    reference = (
        child._candidate(child._CPU_LIBRARY, "cpu", case.kernel)
        if "by_column" not in case.kernel
        else operator
    )
    child._compare(actual, child._outcome(reference, case, CPU, waits=True), "the CPU's")


def test_every_kernel_has_a_case():
    assert {case.kernel for case in all_cases()} == set(_triton.KERNELS)


def next_call():
    return ops.ind2ptr(ids([1]), 2).tolist()


@pytest.mark.parametrize("junk", [-1, 2**40, -(2**63), 2**63 - 1, 77])
@pytest.mark.parametrize("case", [c for c in all_cases() if c.is_timed], ids=lambda c: c.label)
def test_no_junk_leads_outside_an_array(case, junk):
    """A guard page would end the process. What the device holds is refused by a later call."""
    indices = [
        at
        for at, each in enumerate(torch.utils._pytree.tree_leaves(case.arguments))
        if isinstance(each, torch.Tensor) and each.dtype in (torch.int32, torch.int64)
    ]
    for at in indices:
        arguments = child._placed(case, DEVICE)
        spoiled = torch.utils._pytree.tree_leaves(arguments)[at].view(-1)
        limits = torch.iinfo(spoiled.dtype)
        spoiled[len(spoiled) // 3 :: 29] = min(max(junk, limits.min), limits.max)
        for call in (functools.partial(child._usual(case.kernel), *arguments), next_call):
            with contextlib.suppress(IndexError, ValueError):
                call()
        assert next_call() == [0, 0, 1]


def test_a_bad_id_is_skipped_and_the_next_call_raises_once():
    out = ops.spmm(ids([0, 3]), ids([0, -7, 1]), None, tensor([[1.0], [10.0]]), "sum")
    assert out.tolist() == [[11]]
    with pytest.raises(IndexError, match=r"earlier call of spmm.*col has an id out of range, -7$"):
        next_call()
    assert next_call() == [0, 0, 1]


def test_the_first_fault_is_the_one_that_is_told():
    child._usual("segment_reduce")(ids([0, 1, 9, 2]), tensor([[1.0]] * 4), 3, 0)
    with pytest.raises(IndexError, match=r"segment_ids has an id out of range, 9$"):
        next_call()
    torch.ops.fbgemm.bounds_check_indices(ids([5]), ids([0] * 3), ids([1, 9, 3]), 0, ids([0]))
    with pytest.raises((ValueError, RuntimeError), match=r"offsets has a bad value, 9$"):
        next_call()


def test_a_call_that_waits_raises_at_once_and_only_once():
    with pytest.raises(IndexError, match=r"permute\[0\] is 5"):
        child._usual("permute_2d")(ids([5]), ids([[1], [1]]), ids([7, 8]), None, None)
    assert next_call() == [0, 0, 1]


@pytest.mark.parametrize(("offsets", "order"), [([0, 2, 5], [1, 1]), ([0, 2, 4], [1, 0])])
def test_fbgemms_loose_lists_of_blocks_are_served(offsets, order):
    given = torch.arange(10.0).view(2, 5), *map(torch.tensor, (offsets, order, offsets, order))
    actual = torch.ops.fbgemm.permute_pooled_embs(*(each.to(DEVICE) for each in given))
    assert actual.tolist() == torch.ops.fbgemm.permute_pooled_embs(*given).tolist()
    assert next_call() == [0, 0, 1]


def test_a_kernel_that_does_not_compile_leaves_the_step_to_the_portable_path(monkeypatch):
    def run_but_one(kernel, *others):
        if kernel.fn.__name__ == "apply_to_rows":
            raise RuntimeError("no room")
        chipless._run(kernel, *others)

    case = next(each for each in all_cases() if each.label == "step_tables")
    operator = child._usual("step_tables")
    expected = child._outcome(operator, case, CPU, waits=True)
    monkeypatch.setattr(calls, "run", run_but_one)
    monkeypatch.setattr(calls, "_refused_by_triton", set())
    with pytest.raises(RuntimeError, match="no room"):
        child._outcome(operator, case, DEVICE, waits=False)
    monkeypatch.delenv("SPARSEL_BACKEND")
    with pytest.warns(UserWarning, match="takes the portable path: no room"):
        child._compare(child._outcome(operator, case, DEVICE, waits=False), expected, "the CPU's")


def test_a_refused_update_changes_nothing():
    tables = nn.FusedEmbeddingBags([(5, 4)], nn.Adam(), update_in_backward=True).to(DEVICE)
    before, batch = {k: v.cpu() for k, v in tables.state_dict().items()}, ids([[1], [2]])
    out = tables(batch)
    batch.data[1] = 5
    out.sum().backward()
    with pytest.raises(IndexError, match="earlier call of step_tables"):
        next_call()
    torch.testing.assert_close(tables.state_dict(), before, rtol=0, atol=0, check_device=False)


@pytest.mark.parametrize("seed", range(20))
def test_a_repair_is_the_cpus_and_is_told_by_a_later_call(seed, capfd):
    torch.manual_seed(seed)
    offsets = torch.arange(9) * 3 + torch.randint(-9, 9, [9]) * (torch.rand(9) < 0.2)
    given = torch.tensor([5, 3]), torch.randint(-3, 6, [24]), offsets, torch.zeros(1).long()
    moved = [each.to(DEVICE) for each in given]
    for rows, indices, starts, warning in (given, moved):
        capfd.readouterr()
        torch.ops.fbgemm.bounds_check_indices(rows, indices, starts, 1, warning)
    torch.testing.assert_close(moved, list(given), check_device=False)
    assert next_call() == next_call() == [0, 0, 1]
    assert capfd.readouterr().err.count("and was repaired") == 1


@pytest.mark.parametrize(("width", "status"), [(64, 0), (5, -signal.SIGSEGV)])
def test_a_planted_masked_gather_hits_the_guard_page(width, status):
    result = run(sys.executable, "-m", "tests.torch.triton.planted", width, cwd=ROOT, check=False)
    assert (result.returncode, result.stdout) == (status, "" if status else "[2.0]\n")


@pytest.mark.parametrize("layer", ["GCNConv", "GATConv", "GATv2Conv"])
def test_pygs_layers_reach_the_kernels(layer):
    program = f"""{CHIPLESS}if True:
        import torch, torch_geometric
        layer = torch_geometric.nn.{layer}(8, *((64,) if "GCN" in "{layer}" else (16, 4)))
        x, edges, results = torch.randn(500, 8), torch.randint(500, [2, 12_000]), []
        for device in ("cpu", "{DEVICE}"):
            out = layer.to(device)(x.to(device), edges.to(device))
            results.append([out, *torch.autograd.grad(out.square().mean(), [*layer.parameters()])])
        torch.testing.assert_close(*results, check_device=False, rtol=1e-4, atol=1e-5)
        print(*tests.torch.triton.chipless.launched)
    """
    launched = run(sys.executable, "-m", "sparsel", "run", "-c", program, cwd=ROOT).stdout
    assert ("gather_reduce" if layer == "GCNConv" else "pass_messages") in launched


PROGRAM = """
import sys, torch
from sparsel import _info
from sparsel._ops.graph import ops
ops.ind2ptr(torch.tensor([1], device="{0}"), 2)
ops.ind2ptr(torch.tensor([], dtype=torch.long, device="{0}"), 2)
print(_info.as_text(_info.collect()))
"""


@pytest.mark.parametrize("portable_seconds", [0.5, 2.0])
def test_a_check_switches_on_what_is_right_and_faster(
    monkeypatch, tmp_path, capsys, portable_seconds
):
    timed = f"child._seconds = lambda f, *_: 1.0 if f.__name__ == 'serve' else {portable_seconds}"
    small = "make = child.CASES['graph']; child.CASES['graph'] = lambda _: make(50)"
    code = f"{CHIPLESS}from sparsel._check import child\n{timed}\n{small}\nchild.main()"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(command, "_CHILD", [sys.executable, "-c", code])
    monkeypatch.chdir(ROOT)
    assert command.check(["graph"], None, None)
    is_on = portable_seconds > 1
    assert f"Triton's kernels {'now' if is_on else 'do not'} serve graph" in capsys.readouterr().out
    assert verdicts.passed_on(_triton.FOLDER, [routes.card_of(DEVICE)]) == (
        {"graph"} if is_on else set()
    )

    program = CHIPLESS + PROGRAM.format(DEVICE)
    command_line = sys.executable, "-m", "sparsel", "run", "--profile", "-c", program
    result = run(*command_line, env={"SPARSEL_BACKEND": ""})
    assert (
        f"Triton's kernels are {'on for graph' if is_on else 'off until `sparsel check`'}"
        in result.stdout
    )
    served = {why: calls for (_, _, why), calls in profile_rows(result.stderr).items()}
    assert served == (
        {"triton back end": 1, "portable back end": 1} if is_on else {"portable back end": 2}
    )


@pytest.mark.parametrize("backend", ["", "triton"])
def test_triton_is_imported_only_to_be_used(backend, tmp_path):
    program = f"""if True:
        import sys, torch, tests.torch.devices.simulated
        sys.modules["triton"] = None
        from sparsel._ops.graph import ops
        print(ops.ind2ptr(torch.tensor([1], device="{DEVICE}"), 2).tolist())
    """
    env = {"SPARSEL_BACKEND": backend, "XDG_CACHE_HOME": tmp_path}
    result = run(sys.executable, "-c", program, env=env, cwd=ROOT, check=False)
    assert result.stdout == ("" if backend else "[0, 0, 1]\n")
    assert (f"SPARSEL_BACKEND is 'triton', but {DEVICE}:0 has none" in result.stderr) == bool(
        backend
    )

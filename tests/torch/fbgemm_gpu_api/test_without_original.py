"""Runs the `inner_*.py` files in a process that has sparsel's fbgemm_gpu and operators alone."""

import sys
from pathlib import Path

import torch

from sparsel.fbgemm._serving import SUPPLIED, originals
from tests.processes import ROOT, run
from tests.torch.fbgemm.calls import map_tensors
from tests.torch.fbgemm_gpu_api import operator_calls, programs

ops = torch.ops.fbgemm


def test_operators_and_classes_alone_and_against_the_original(tmp_path):
    assert "sparsel" not in sys.modules["fbgemm_gpu"].__version__
    with originals():
        expected = {name: operator_calls.outcomes(name) for name in operator_calls.CALLS}
        expected |= {name: programs.outcome(name) for name in programs.PROGRAMS}
    torch.save(map_tensors(lambda each: each.detach().clone(), expected), tmp_path / "expected.pt")
    run(
        *(sys.executable, "-m", "pytest", "--no-skips", "-p", "tests.torch.fbgemm_gpu_api.hiding"),
        *sorted(Path(__file__).parent.glob("inner_*.py")),
        cwd=ROOT,
        env={"ORIGINAL_OUTCOMES": tmp_path / "expected.pt"},
    )


def test_the_original_keeps_its_kernels_and_gets_those_that_it_lacks():
    dump = torch._C._dispatch_dump
    ours = {name for name in SUPPLIED if "fbgemm/_serving.py" in dump(f"fbgemm::{name}")}
    assert ours == {"jagged_unique_indices", "reset_weight_momentum"}
    lists = map(torch.tensor, ([0, 9], [0, 1], [0, 3], [4, 2, 4]))
    assert ops.jagged_unique_indices(*lists)[2].tolist() == [2, 4]

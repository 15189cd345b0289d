"""Under `sparsel run`, beside a stand-in for an original that has kernels for other devices."""

import json

import torch

import pyg_lib  # noqa: F401
from tests.processes import SPARSEL, run

ORIGINAL = """
import torch

library = torch.library.Library("torch_scatter", "DEF")
library.define("cuda_version() -> int")
library.impl("cuda_version", lambda: 12080, "CompositeImplicitAutograd")
library.define("scatter_mul(Tensor _0, Tensor _1, int _2, Tensor? _3, int? _4) -> Tensor")
library.impl("scatter_mul", lambda src, *_: src.new_zeros(7), "CompositeImplicitAutograd")

from .scatter import scatter_sum
"""
SCATTER = (
    "def scatter_sum(src, index, dim=-1, out=None, dim_size=None):\n    return src.new_zeros(9)\n"
)

PROGRAM = """
import torch, torch_scatter
from torch_geometric.utils._scatter import scatter_argmax

src, index = torch.tensor([3.0, 3.0], requires_grad=True), torch.tensor([0, 0])
for function in (torch_scatter.scatter_add, torch_scatter.scatter_mul):
    out = function(src, index)
    elsewhere = function(src.to("meta"), index.to("meta"), dim_size=1)
    print(out.tolist(), out.requires_grad, len(elsewhere))
print(scatter_argmax(src, index).tolist(), "sparsel" in torch_scatter.__file__)
"""


def with_original(tmp_path, source):
    package = tmp_path / "site" / "torch_scatter"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text(source)
    (package / "scatter.py").write_text(SCATTER)
    (tmp_path / "program.py").write_text(PROGRAM)
    return {"PYTHONPATH": package.parent}


def test_the_original_keeps_other_devices_and_its_ties(tmp_path):
    env = with_original(tmp_path, ORIGINAL)
    printed = run(SPARSEL, "run", tmp_path / "program.py", env=env).stdout
    assert printed.splitlines() == ["[6.0] True 9", "[9.0] True 7", "[0] True"]
    report = json.loads(run(SPARSEL, "info", "--json", env=env).stdout)
    assert [report[name]["provider"] for name in ("torch_scatter", "pyg_lib")] == [
        "original",
        "sparsel",
    ]
    assert "version" in report["metis"]


def test_an_original_that_does_not_load_is_replaced(tmp_path):
    env = with_original(tmp_path, "raise OSError('undefined symbol')")
    result = run(SPARSEL, "run", "--profile", tmp_path / "program.py", env=env)
    assert result.stdout.splitlines() == ["[6.0] True 1", "[9.0] True 1", "[1] True"]
    assert "The original torch_scatter does not load" in result.stderr
    assert "torch_scatter.scatter_mul" in result.stderr


def test_operators_without_a_tensor_argument_are_replaced_too(tmp_path):
    schema = str(torch.ops.pyg.hetero_neighbor_sample.default._schema).removeprefix("pyg::")
    (tmp_path / "pyg_lib.py").write_text(f"""
import torch
library = torch.library.Library("pyg", "DEF")
library.define({schema!r})
library.impl("hetero_neighbor_sample", lambda *_: 1 / 0, "BackendSelect")
""")
    program = """
import torch, pyg_lib
kind, ids = ("a", "to", "a"), torch.tensor([0, 1])
arguments = {kind: ids}, {kind: ids}, {"a": ids[:1]}, {kind: [1]}
print(pyg_lib.sampler.hetero_neighbor_sample(*arguments)[4])
"""
    result = run(SPARSEL, "run", "-c", program, env={"PYTHONPATH": tmp_path})
    assert result.stdout == "{'a': [1, 0]}\n"

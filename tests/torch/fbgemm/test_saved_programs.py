"""A saved program of FBGEMM's operators holds none of ours, and runs with fbgemm_gpu alone."""

import random
import sys

import pytest
import torch
from fbgemm_gpu import split_table_batched_embeddings_ops_inference as inference
from fbgemm_gpu import split_table_batched_embeddings_ops_training as training
from fbgemm_gpu.permute_pooled_embedding_modules import PermutePooledEmbeddings
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_flatten, tree_leaves

from tests.processes import run
from tests.torch.fbgemm.calls import Draw, assert_equal, map_tensors
from tests.torch.fbgemm.table_calls import ALL_CALLS, FUSED, NOT_IN_FBGEMM_CPU

pytestmark = pytest.mark.filterwarnings("ignore")  # Torch's tracers warn of much.

LOAD = """
import pathlib, sys, torch, fbgemm_gpu
readers = {
    ".pt2": lambda path: torch.export.load(path).module(),
    ".jit": torch.jit.load,
    ".fx": lambda path: torch.load(path, weights_only=False),
}
for path in pathlib.Path(sys.argv[1]).iterdir():
    if path.suffix in readers:
        inputs, expected = torch.load(path.with_suffix(".call"))
        results = readers[path.suffix](path)(inputs)
        torch.testing.assert_close(results, expected, msg=lambda why: f"{path.name}: {why}")
        print(path.stem)
assert "sparsel" not in sys.modules
"""
SCHEMAS = {name: getattr(torch.ops.fbgemm, name).default._schema for name in ALL_CALLS}
WRITTEN = {"init_address_lookup": 0, "bounds_check_indices": 1}


class Calls(torch.nn.Module):
    """Calls each operator with tensors from one list, and lists a result of each."""

    def __init__(self, names):
        super().__init__()
        self.calls, self.inputs = [], []
        for name in names:
            leaves, spec = tree_flatten(tuple(sample(name)))
            self.calls.append((name, spec, [self._place(each) for each in leaves]))

    def _place(self, leaf):
        if not torch.is_tensor(leaf):
            return leaf
        self.inputs.append(leaf)
        return [len(self.inputs) - 1]

    def forward(self, inputs: list[torch.Tensor]):
        results = []
        for name, spec, places in self.calls:
            arguments = spec.unflatten([inputs[at[0]] if type(at) is list else at for at in places])
            out = getattr(torch.ops.fbgemm, name)(*arguments)
            if name in WRITTEN:
                results.append(arguments[WRITTEN[name]] + 0)
            elif "sparse_" in name:
                results.append(out[1])
            else:
                results.append(out[0] if "keyed" in name or name == "dense_to_jagged" else out)
        return results


def sample(name):
    for seed in range(1000):
        arguments = ALL_CALLS[name](Draw(random.Random(seed), for_fbgemm=True, dtype=torch.float32))
        first = next(each for each in tree_leaves(arguments) if torch.is_tensor(each))
        if name.endswith("_pt2") or first.numel() > 2:
            return arguments
    raise AssertionError(name)


class Tables(torch.nn.Module):
    """One of FBGEMM's modules, and another after it."""

    def __init__(self, tables):
        super().__init__()
        self.tables, self.permute = tables, PermutePooledEmbeddings([4, 8], [1, 0])
        self.inputs = [torch.tensor([1, 4, 2]).int(), torch.tensor([0, 2, 3]).int()]

    def forward(self, inputs: list[torch.Tensor]):
        return [self.permute(self.tables(inputs[0], inputs[1]))]


def dense_tables():
    return Tables(training.DenseTableBatchedEmbeddingBagsCodegen([(5, 4), (6, 8)], use_cpu=True))


def quantized_tables():
    host, kind = training.EmbeddingLocation.HOST, training.SparseType.INT8
    specs = [("", 5, 4, kind, host), ("", 6, 8, kind, host)]
    tables = inference.IntNBitTableBatchedEmbeddingBagsCodegen(specs, device="cpu")
    tables.fill_random_weights()
    for _, header in tables.split_embedding_weights():
        header.fill_(60)
    return Tables(tables)


def programs_of(module, ways):
    def inputs():
        return map_tensors(torch.clone, module.inputs)

    for way in ways:
        if way == "script":
            yield way, torch.jit.script(torch.fx.symbolic_trace(module))
        elif way == "trace":
            yield way, torch.jit.trace(module, (inputs(),), strict=False, check_trace=False)
        elif way == "fx":
            yield way, torch.fx.symbolic_trace(module)
        elif way == "make_fx":
            yield way, make_fx(module)(inputs())
        else:
            program = torch.export.export(module, (inputs(),), strict="strict" in way)
            yield way, program.run_decompositions() if "decomposed" in way else program


def can_hold(way, name):
    """Whether torch can save the operator that way at all, without sparsel too."""
    if way == "trace":
        return (
            "Tensor?[]" not in str(SCHEMAS[name]) and "?" not in str(SCHEMAS[name]).split("->")[1]
        )
    if "decomposed" in way:
        return not name.endswith("_pt2")
    return (way, name) != ("script", FUSED.format("adam"))


EXPORTS = ["export", "strict export", "decomposed export", "decomposed strict export"]
WAYS = ["script", "trace", "fx", "make_fx", *EXPORTS]


def assert_holds_none_of_ours(program):
    assert "sparsel" not in str(getattr(program, "inlined_graph", program.graph))


def test_programs_load_with_fbgemm_alone(tmp_path):
    names = [name for name in ALL_CALLS if name not in NOT_IN_FBGEMM_CPU]
    cases = [(Calls([name for name in names if can_hold(way, name)]), [way]) for way in WAYS]
    cases += [(dense_tables(), ["trace", "decomposed export"]), (quantized_tables(), ["trace"])]
    saved = []
    for at, (module, ways) in enumerate(cases):
        for way, program in programs_of(module, ways):
            assert_holds_none_of_ours(program)
            saved.append(path := tmp_path / f"{at} {way}.call")
            torch.save((module.inputs, module(map_tensors(torch.clone, module.inputs))), path)
            if way in EXPORTS:
                torch.export.save(program, path.with_suffix(".pt2"))
            elif "fx" in way:
                torch.save(program, path.with_suffix(".fx"))
            else:
                program.save(path.with_suffix(".jit"))
    loaded = run(sys.executable, "-c", LOAD, tmp_path).stdout.splitlines()
    assert sorted(loaded) == sorted(path.stem for path in saved)


@pytest.mark.parametrize("way", ["script", "trace", "make_fx", "export", "decomposed export"])
def test_operators_that_only_other_builds_of_fbgemm_have(way):
    module = Calls([name for name in NOT_IN_FBGEMM_CPU if can_hold(way, name)])
    ((_, program),) = programs_of(module, [way])
    assert_holds_none_of_ours(program)
    program = program.module() if way in EXPORTS else program
    assert_equal(*(each(map_tensors(torch.clone, module.inputs)) for each in (program, module)))

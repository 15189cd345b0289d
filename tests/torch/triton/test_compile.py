"""Compiles what the other suites have launched: for Ascend under its Triton, and else for GPUs."""

import importlib
import json
import os
import re
from pathlib import Path

import pytest
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from sparsel import _triton
from sparsel._triton import messages
from sparsel._triton.targets import Target
from tests.torch.triton import configurations

IS_ASCEND = (Path(triton.__file__).parent / "backends" / "ascend").exists()
HOT_LOOPS = (
    "gather_reduce",
    "gather_dot",
    "dot_where_won",
    "dot_rows",
    "sum_where_won",
    "pass_messages",
    "pool",
    "apply_to_rows",
)

_launched = set(Path(os.environ["SPARSEL_TEST_LAUNCHES"]).read_text().splitlines())
LINES = sorted({each for line in _launched for each in configurations.variations(line)})


def name_of(line):
    _, name, _, constants = json.loads(line)
    kinds = (value for key, value in constants.items() if key.startswith(("IS_", "METHOD", "SINK")))
    return "-".join([name, *map(str, kinds)])


if os.environ.get("SPARSEL_TEST_ONE_OF_EACH"):
    LINES = [*{name_of(line): line for line in sorted(LINES, key=len)}.values()]


def test_every_kernel_is_among_them():
    modules = [f"sparsel._triton.{file.stem}" for file in _triton.FOLDER.glob("[a-z]*.py")]
    members = (each for name in modules for each in vars(importlib.import_module(name)).values())
    kernels = {
        each.fn.__name__ for each in members if "share" in getattr(each, "arg_names", [])[1:2]
    }
    assert kernels - {"own_steps"} == {json.loads(line)[1] for line in LINES}


if IS_ASCEND:
    from tests.torch.triton import ascend

    @pytest.mark.parametrize("generation", ascend.CHIPS)
    @pytest.mark.parametrize("line", LINES, ids=name_of)
    def test_ascends_compiler_accepts_it(line, generation, tmp_path):
        kernel, types, constants = configurations.parsed(line)
        text = ascend.lowered(kernel, types, constants, generation)
        assert ("DiscreteMemAccess" in text) <= (kernel.fn.__name__ == "mark_winners")
        plan = ascend.planned(text, generation, tmp_path)
        # A5 is compiled without double buffers.
        if kernel.fn.__name__ in HOT_LOOPS and generation != "A5":
            assert re.search(r"call @v\w+_float", plan) or constants.get("LENGTH") == 1
            if constants.get("LENGTH") == 1 and constants["FORMS"] % 4 == messages._SCALAR:
                assert "call @load_gm_to_ubuf" not in plan  # One number an entry needs no buffer.
            else:
                assert double_buffered_loads(plan)

    def double_buffered_loads(plan):
        """Those whose target is one of two buffers, in turn."""
        chosen = set(re.findall(r"(%\w+) = arith.select .* : memref<", plan))
        views = dict(
            re.findall(r"(%\w+) = memref\.(?:cast|subview|\w+_shape|reinterpret_cast) (%\w+)", plan)
        )
        targets = re.findall(r"call @load_gm_to_ubuf\w+\(%\w+, (%\w+)", plan)
        return [each for each in targets if chosen & {*sources(each, views)}]

    def sources(value, views):
        for _ in range(5):
            yield (value := views.get(value, value))

else:
    TARGETS = {"sm_90": GPUTarget("cuda", 90, 32), "gfx90a": GPUTarget("hip", "gfx90a", 64)}

    @pytest.mark.parametrize("chip", TARGETS)
    @pytest.mark.parametrize("line", LINES, ids=name_of)
    def test_it_compiles_for_a_gpu(line, chip):
        kernel, types, constants = configurations.parsed(line)
        source = ASTSource(kernel, types | dict.fromkeys(constants, "constexpr"), constants)
        options = Target(chip, None).options()
        compiled = triton.compile(source, target=TARGETS[chip], options=options)
        assert compiled.asm["cubin" if chip == "sm_90" else "hsaco"]

"""Live comparisons with torch_sparse 0.6.18 and PyG's other companions.

SPARSEL_ORIGINAL_PYTHON is a Python that has them installed. SPARSEL_ORIGINAL_TESTS is the `test`
folder of torch_sparse's source.
"""

import json
import math
import os
import re
import sys
from pathlib import Path

import pytest
from torch.testing import assert_close

from tests.processes import run
from tests.release.method_chains import STEPS
from tests.torch.torch_sparse_api import saved_programs as saved

HERE = Path(__file__).parent
CHAINS = 3000
SAMPLES = 300


def from_environment(name):
    if not os.environ.get(name):
        pytest.skip(f"set {name}; see the top of {Path(__file__).name}")
    return Path(os.environ[name]).absolute()


def outputs(script, *arguments):
    """What a script prints under the original, and under sparsel."""
    pythons = [from_environment("SPARSEL_ORIGINAL_PYTHON"), sys.executable]
    return [json.loads(run(python, "-I", HERE / script, *arguments).stdout) for python in pythons]


def agree(theirs, ours):
    if isinstance(theirs, list) and isinstance(ours, list):
        return len(theirs) == len(ours) and all(map(agree, theirs, ours))
    if isinstance(theirs, float) and isinstance(ours, float):
        return math.isclose(theirs, ours, rel_tol=1e-5, abs_tol=1e-5)
    return theirs == ours


def test_the_original_test_suite_passes(tmp_path):
    folder = from_environment("SPARSEL_ORIGINAL_TESTS")
    files = sorted(folder.glob("test_*.py"))
    assert len(files) == 20
    result = run(
        *(sys.executable, "-m", "pytest", "-q", "-p", "seeded", "-p", "no:cacheprovider"),
        *("-c", os.devnull, *files),
        env={"PYTHONPATH": HERE / "original", "PYTHONDONTWRITEBYTECODE": 1},
        cwd=tmp_path,
    )
    summary = result.stdout.splitlines()[-1]
    print(summary)
    assert "passed" in summary
    assert "skipped" not in summary


def test_the_other_companions_agree():
    theirs, ours = outputs("companion_calls.py")
    assert len(theirs["interface"]) > 80
    assert {name: ours["interface"].get(name) for name in theirs["interface"]} == theirs[
        "interface"
    ]
    for expected, found in zip(theirs["results"], ours["results"], strict=True):
        assert agree(expected, found), (expected, found)


def test_random_method_chains_agree():
    theirs, ours = outputs("method_chains.py", CHAINS)
    assert (theirs["is_sparsel"], ours["is_sparsel"]) == (False, True)
    names = []
    for seed, logs in enumerate(zip(theirs["chains"], ours["chains"], strict=True)):
        for position, (expected, step) in enumerate(zip(*logs, strict=True)):
            history = [name for name, _ in logs[0][:position]]
            assert agree(expected, step), f"chain {seed}, after {history}: {step} != {expected}"
            names.append(step[0])
    print(f"{len(names)} steps in {CHAINS} chains agree")
    assert set(names) == {"construct", *STEPS}


def test_samples_that_take_every_neighbour_agree():
    theirs, ours = outputs("whole_samples.py", SAMPLES)
    assert len(ours) == SAMPLES
    for seed, (expected, found) in enumerate(zip(theirs, ours, strict=True)):
        assert found == expected, f"seed {seed}"


# The original reads outside a tensor here, ignores strides or the argument, or broadcasts in error.
MISREAD = re.compile(
    r"(ops\.|random_walk|sample_adj|saint_subgraph|csr).*, (strided|expanded|first|scalar)"
    r"|(matmul|max product|ops\.spmm_\w+), argument \d, (column|longer|first)"
    r"|ops\.(non_diag_mask.*(longer|0, row)|relabel, argument 0, row|saint_subgraph, argument 2.*)"
    r"|(getitem|masked_select_nnz).*, (int|float)\d+|(\w+_nnz, argument 0|spmm, argument 1), column"
)


def test_every_form_of_an_argument_that_the_original_takes():
    theirs, ours = outputs("argument_forms.py", 0)
    assert not [call for call, found in ours.items() if "crash" in found]
    taken = [call for call in theirs if "result" in theirs[call] and not MISREAD.fullmatch(call)]
    assert len(taken) > 400
    assert {call: ours[call] for call in taken} == {call: theirs[call] for call in taken}
    for call in filter(lambda call: call.endswith("strided"), ours):
        assert ours[call] == ours[call.partition(",")[0]], call


def test_saved_programs_run_and_train_on_the_original(tmp_path):
    modules = [saved.OnMatrix(each) for each in saved.ON_MATRICES.values()]
    modules += [saved.OnGraph(make()) for make in saved.LAYERS.values()]
    paths = [
        saved.save(module, way, tmp_path / f"{at}.{way}")
        for at, module in enumerate(modules)
        for way in ("script", "trace")
    ]
    python = from_environment("SPARSEL_ORIGINAL_PYTHON")
    found = saved.outcomes_without_sparsel(python, paths, prelude="import torch_sparse")
    assert_close(found, [saved.outcomes(module) for module in modules for _ in range(2)])


def test_names_signatures_and_schemas_are_the_same():
    theirs, ours = outputs("public_names.py")
    # The original's modules also hold the functions that it turns into methods.
    by_products = re.compile(r"(storage|tensor)\.(?!get_layout|\w+_scipy)|\w+\.tmp")
    expected = {name: found for name, found in theirs.items() if not by_products.match(name)}
    expected["tensor.to_scipy"][0] = "src"  # Its name is `self` there.
    expected["SparseTensor.from_scipy"].insert(0, "mat")  # There, an instance would fill it.
    assert len(expected) > 250
    assert {name: ours.get(name, "missing") for name in expected} == expected

"""Live comparisons with torch_sparse 0.6.18.

SPARSEL_ORIGINAL_PYTHON is a Python that has it installed. SPARSEL_ORIGINAL_TESTS is the `test`
folder of its source.
"""

import json
import math
import os
import re
import sys
from pathlib import Path

import pytest

from tests.processes import run
from tests.release.method_chains import STEPS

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


def test_names_signatures_and_schemas_are_the_same():
    theirs, ours = outputs("public_names.py")
    # The original's modules also hold the functions that it turns into methods.
    by_products = re.compile(r"(storage|tensor)\.(?!get_layout|\w+_scipy)|\w+\.tmp")
    expected = {name: found for name, found in theirs.items() if not by_products.match(name)}
    expected["tensor.to_scipy"][0] = "src"  # Its name is `self` there.
    expected["SparseTensor.from_scipy"].insert(0, "mat")  # There, an instance would fill it.
    assert len(expected) > 250
    assert {name: ours.get(name, "missing") for name in expected} == expected

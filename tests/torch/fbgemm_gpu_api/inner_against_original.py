"""What test_without_original.py has recorded with the original is what sparsel's gives."""

import os

import pytest
import torch

from sparsel.fbgemm._serving import SUPPLIED
from tests.torch.fbgemm_gpu_api import operator_calls, programs

# FBGEMM's CPU build cannot run these, so inner_operators.py has oracles for them.
LACKING = {
    "FP8RowwiseQuantizedToFloat",
    "FloatToFP8RowwiseQuantized",
    "jagged_unique_indices",
    "reset_weight_momentum",
}


@pytest.fixture(scope="module")
def expected():
    return torch.load(os.environ["ORIGINAL_OUTCOMES"])


def test_every_operator_is_compared():
    assert operator_calls.CALLS.keys() == SUPPLIED.keys() - LACKING


@pytest.mark.parametrize("name", operator_calls.CALLS)
def test_operator(expected, name):
    torch.testing.assert_close(operator_calls.outcomes(name), expected[name])
    assert bool(SUPPLIED[name]) == (len(expected[name][0]) == 2 or name.endswith("_function"))


@pytest.mark.parametrize("name", programs.PROGRAMS)
def test_program(expected, name):
    torch.testing.assert_close(programs.outcome(name), expected[name])

"""The sparse and jagged operators against the installed fbgemm_gpu."""

import random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sparsel.fbgemm._serving import originals
from tests.torch.fbgemm.calls import CALLS, Draw, assert_equal, outcome

LACKING = ["keyed_jagged_index_select_dim1", "init_address_lookup"]
NAMES = [name for name in CALLS if name not in LACKING]


def compare(name, draws):
    operator, calls = getattr(torch.ops.fbgemm, name), [CALLS[name](draw) for draw in draws]
    with originals():
        expected = [outcome(operator, arguments) for arguments in calls]
    for arguments, wanted in zip(calls, expected, strict=True):
        assert_equal(outcome(operator, arguments), wanted)


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=5)
@given(st.lists(st.integers(0, 2**32), min_size=12, max_size=12, unique=True))
def test_small_calls(name, seeds):
    compare(name, [Draw(random.Random(seed), for_fbgemm=True) for seed in seeds])


@pytest.mark.parametrize("name", NAMES)
def test_calls_that_threads_share(name):
    scale = 3000 if "jagged_to" in name or "to_jagged" in name or "pooled" in name else 40_000
    scale *= 8 if "cumsum" in name or "invert" in name else 1
    compare(name, [Draw(random.Random(seed), scale, for_fbgemm=True) for seed in range(4)])


def test_the_comparison_reaches_fbgemm():
    repeated = torch.tensor([0, 0])
    with originals():
        assert torch.ops.fbgemm.invert_permute(repeated)[0] == 1
    with pytest.raises(RuntimeError, match="must be a permutation"):
        torch.ops.fbgemm.invert_permute(repeated)

"""Decorators for tests written against the original."""

import functools
import importlib.util
from collections.abc import Callable
from typing import Any

import pytest
import torch

from sparsel._takeover.companion_testing import devices

withCUDA = pytest.mark.parametrize("device", devices, ids=str)
onlyCUDA = pytest.mark.skipif(len(devices) == 1, reason="needs a CUDA device")
onlyTriton = pytest.mark.skipif(importlib.util.find_spec("triton") is None, reason="needs triton")


def withSeed(test: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(test)
    def seeded(*args: Any, **kwargs: Any) -> Any:
        torch.manual_seed(12345)
        return test(*args, **kwargs)

    return seeded

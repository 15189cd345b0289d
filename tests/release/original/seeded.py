"""A pytest plugin: the original's tests draw random inputs and set no seed."""

import pytest
import torch


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)

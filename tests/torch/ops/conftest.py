"""The cases here are shared by every back end.

SPARSEL_BACKEND and SPARSEL_ISA choose the kernels, and SPARSEL_TEST_DEVICE where tensors live.
"""

import os

import pytest
import torch

os.environ.setdefault("SPARSEL_SYNC_CHECKS", "1")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)

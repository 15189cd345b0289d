"""What the shared cases cannot show of the GPU back end. Runs on a card, or in the emulator."""

import pytest
import torch

from sparsel._ops import backend_name
from tests.torch.gpu.matrices import DEVICE

# These need the CPU kernels beside the GPU's, or CUDA's streams and graphs.
_NEEDS_A_CARD = ["test_programs.py", "test_refusals.py", "test_sizes.py"]
_NEEDS_CUDA = ["test_streams.py", "test_table_streams.py"]

if backend_name(DEVICE) == "gpu-emulator":
    collect_ignore = _NEEDS_A_CARD + _NEEDS_CUDA
elif backend_name(DEVICE) != "gpu":
    collect_ignore_glob = ["test_*.py"]
elif DEVICE.type != "cuda":
    collect_ignore = _NEEDS_CUDA


@pytest.fixture(autouse=True)
def _as_in_production(monkeypatch):
    monkeypatch.setenv("SPARSEL_SYNC_CHECKS", "0")
    torch.manual_seed(0)

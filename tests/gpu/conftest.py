"""What only a card can show. The shared cases run there with SPARSEL_TEST_DEVICE=cuda."""

import pytest
import torch

collect_ignore_glob = [] if torch.cuda.is_available() else ["test_*.py"]


@pytest.fixture(autouse=True)
def _as_in_production(monkeypatch):
    monkeypatch.setenv("SPARSEL_SYNC_CHECKS", "0")
    torch.manual_seed(0)

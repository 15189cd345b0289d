import re
import sys

import pytest

from sparsel import _native
from tests.processes import ROOT, run


def test_both_kernels_train_the_same_model():
    result = run(sys.executable, ROOT / "examples" / "demo.py", "--epochs", 5)
    rows = dict(re.findall(r"^(sparsel|PyG alone) +[\d.]+ s +([\d.]+)%$", result.stdout, re.M))
    ours, theirs = float(rows["sparsel"]), float(rows["PyG alone"])
    assert ours > 25  # Guessing gives 12.5.
    assert abs(ours - theirs) < 0.5
    assert result.stderr.count("5/5") >= 2


def test_what_the_demos_build_lacks_is_explained(tmp_path, monkeypatch):
    monkeypatch.setattr(_native, "library_path", tmp_path.joinpath)
    with pytest.raises(FileNotFoundError, match="Run `make build`"):
        _native.net.__wrapped__()

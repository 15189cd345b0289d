import re
import sys

from tests.processes import ROOT, run


def test_both_kernels_train_the_same_model():
    result = run(sys.executable, ROOT / "examples" / "demo.py", "--epochs", 5)
    rows = dict(re.findall(r"^(sparsel|PyG alone) +[\d.]+ s +([\d.]+)%$", result.stdout, re.M))
    ours, theirs = float(rows["sparsel"]), float(rows["PyG alone"])
    assert ours > 25  # Guessing gives 12.5.
    assert abs(ours - theirs) < 0.5
    assert result.stderr.count("5/5") >= 2

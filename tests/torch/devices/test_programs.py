import sys
from pathlib import Path

import pytest

from sparsel._devices import with_generation
from tests.processes import ROOT, run


@pytest.mark.parametrize(("name", "backend"), [("npu", "cpu"), ("flagos", "portable")])
def test_programs_on_a_simulated_device(name, backend):
    command = sys.executable, "-m", "pytest", "-p", "tests.torch.devices.simulated"
    env = {"SPARSEL_TEST_DEVICE": name, "SPARSEL_BACKEND": backend}
    run(*command, Path(__file__).with_name("programs.py"), env=env, cwd=ROOT)


@pytest.mark.parametrize(
    ("chip", "suffix"),
    [
        ("Ascend910B2C", " (A2)"),
        ("Ascend910B4-1", " (A2)"),
        ("Ascend910_9382", " (A3)"),
        ("Ascend950PR_9599", " (A5)"),
        ("Ascend910B", ""),
        ("Ascend310P3", ""),
        ("NVIDIA H100", ""),
    ],
)
def test_ascend_chips_get_their_generation(chip, suffix):
    assert with_generation(chip) == chip + suffix

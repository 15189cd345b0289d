"""A pytest plugin that runs the Triton kernels with no chip: in the interpreter under
TRITON_INTERPRET=1, and otherwise as Ascend's adapter lowers them. `make test-triton` uses it.

A device called npu gets Ascend's launches, and any other a GPU's.
"""

import os
import sys

import pytest
import torch

from sparsel._triton import calls, targets
from tests.torch.triton import configurations

if targets.is_interpreted():
    from tests.torch.triton.interpreter import run
else:
    from tests.torch.triton.lowered import run

MOST_STEPS = int(os.environ.get("SPARSEL_TEST_MOST_STEPS", 2**31))
"""Larger calls are left to the portable path, as the interpreter takes a millisecond a step."""

launched = []


def _on_host(argument):
    if not isinstance(argument, torch.Tensor):
        return argument
    if argument.is_cpu:
        return argument.detach()
    simulated = sys.modules["tests.torch.devices.simulated"]
    return simulated._seen_on(simulated.HOST, argument.detach())


def _run(kernel, programs, args, constants, _options):
    calls.require(programs * args[1] <= MOST_STEPS or programs == 1)
    launched.append(configurations.of_launch(kernel, args, constants))
    run(kernel, programs, [*map(_on_host, args)], constants)


def _target_of(device):
    return targets.Target("no chip", 4 if device.type == "npu" else None)


calls.run, calls.target_of, targets.target_of = _run, _target_of, _target_of


@pytest.fixture(scope="session", autouse=True)
def _note_launches():
    yield
    assert launched, "no Triton kernel has run"
    if path := os.environ.get("SPARSEL_TEST_LAUNCHES"):
        with open(path, "a") as file:
            file.writelines(f"{each}\n" for each in set(launched))

"""A pytest plugin that gives CPU tensors to one_kernel.cpp. `make test-one-kernel` runs it."""

import pytest
import torch

from sparsel._ops import backends, library, native
from tests.processes import ROOT

PATH = ROOT / "build" / "release" / "tests" / "torch" / "devices" / "libone_kernel.so"
backends._CHOICES["cpu"] = backends.Choice("one-kernel", "a test asks for it", library=PATH)


def is_native(name):
    return torch._C._dispatch_has_kernel_for_dispatch_key(name, "CPU")


@pytest.fixture(scope="session", autouse=True)
def _only_spmm_is_native():
    yield
    assert native.load(PATH).one_kernel_calls() > 0
    names = {each.name for each in library.KERNELS.values() if each.portable.__name__ != "via_host"}
    assert {"sddmm", "lookup", "invert_permute"} < names
    served = {name for name in names if is_native(f"sparsel::{name}")}
    assert served == {"spmm", "allocate"}  # The latter takes no kernel.

"""A PrivateUse1 device in host memory, which refuses what a real one would not do well.

A process can have one such device. This is also a pytest plugin, which makes the one that
SPARSEL_TEST_DEVICE names:

    SPARSEL_TEST_DEVICE=npu pytest -p tests.torch.devices.simulated tests/torch/ops
"""

import ctypes
import functools
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch.utils.backend_registration import (
    _DummyBackendModule,
    _setup_privateuseone_for_python_backend,
)

import sparsel

NAME = os.environ["SPARSEL_TEST_DEVICE"]
HOST, DEVICE = 1, 12  # DLPack's numbers.
LARGEST_READ = 128  # Elements: room for the tables' metadata, but not for ids or values.
VIEWS = ("as_strided", "view", "_reshape_alias", "unfold", "view_as_real", "view_as_complex")
TAKE_HOST_INDICES = ("index", "index_put", "_index_put_impl")


def _documented_operators():
    page = (Path(__file__).parents[3] / "docs" / "devices.md").read_text()
    return set(re.findall(r"`(\w+)`", page.split("<!-- operators -->")[1]))


ALLOWED = _documented_operators()


@dataclass
class Usage:
    """What sparsel has asked of the device."""

    largest_result: int = 0
    elements_read: int = 0


usage = Usage()
observers = []
"""Each is told of every operator, with its arguments and its result."""

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _seen_on(device, tensor):
    capsule = torch._C._to_dlpack(tensor)
    ctypes.c_int64.from_address(_capsule_pointer(capsule, b"dltensor") + 8).value = device
    return torch._C._from_dlpack(capsule)


@functools.cache
def _owner(code):
    path = Path(code.co_filename)
    if path == Path(__file__) or path.is_relative_to(Path(torch.__file__).parent):
        return None
    if "_check" in path.parts:  # It compares results on the host, as a user's program might.
        return False
    # Samplers run on the host.
    return path.is_relative_to(Path(sparsel.__file__).parent) and code.co_name != "via_host"


def _is_called_by_sparsel():
    frame = sys._getframe(1)
    while frame and (is_sparsel := _owner(frame.f_code)) is None:
        frame = frame.f_back
    return bool(is_sparsel)


def _count_read(elements):
    if _is_called_by_sparsel():
        usage.elements_read += elements
        assert elements <= LARGEST_READ, f"sparsel reads {elements} elements on the host"


def _family(operator):
    """The name that an operator shares with its in-place form."""
    name = operator._opname
    return name if name.endswith("__") else name.removesuffix("_")


def _run_on_host(operator, *args, **kwargs):
    family, is_ours = _family(operator), _is_called_by_sparsel()
    assert not is_ours or family in ALLOWED, f"docs/devices.md does not list {family}"
    if family == "_local_scalar_dense":
        _count_read(1)
    moved = []

    def to_host(value):
        if isinstance(value, list | tuple):
            return [to_host(item) for item in value]
        if isinstance(value, torch.device):
            return torch.device("cpu")
        if not isinstance(value, torch.Tensor):
            return value
        if value.is_cpu:
            if value.dim() > 0 and family not in TAKE_HOST_INDICES:
                raise RuntimeError(f"{family} got tensors on {NAME} and on the CPU")
            return value
        # Borrowed memory cannot grow, as an empty `out` must.
        twin = _seen_on(HOST, value) if value.numel() else _empty_like_on_host(value)
        moved.append((value, twin))
        return twin

    def to_device(value):
        if isinstance(value, list | tuple):
            return type(value)([to_device(item) for item in value])
        if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
            return value
        if is_ours and not any(value is twin and given.numel() for given, twin in moved):
            usage.largest_result = max(usage.largest_result, value.numel())
        for given, twin in moved:
            if value is twin:
                if given.shape != twin.shape:
                    given.data = _seen_on(DEVICE, twin)
                return given
        return _seen_on(DEVICE, value)

    args = to_host(args)
    for at in _tensor_positions(operator):
        if isinstance(args[at], int | float):  # Python unwraps a number that stood for a tensor.
            args[at] = torch.tensor(np.array(args[at]), device="cpu")
    result = operator(*args, **{key: to_host(value) for key, value in kwargs.items()})
    for observer in observers:
        observer(family, args, result)
    return to_device(result)


@functools.cache
def _tensor_positions(operator):
    if torch._C._should_allow_numbers_as_tensors(_family(operator)):
        return []
    arguments = [each for each in operator._schema.arguments if not each.kwarg_only]
    return [at for at, each in enumerate(arguments) if each.type == torch.TensorType.get()]


def _empty_like_on_host(tensor):
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")


def _copy(source, target, non_blocking=False):
    for observer in observers:
        observer("read" if target.is_cpu and not non_blocking else "copy", [source], target)
    if target.is_cpu:
        _count_read(source.numel())
    if target.numel():
        _seen_on(HOST, target.detach()).copy_(_seen_on(HOST, source.detach()))
    return target


def _zeros(size, **options):
    """For the zero tangents of torch's forward mode, which would have no memory to relabel."""
    return torch.zeros(size, **options)


class _Module(_DummyBackendModule):
    """`torch.npu` or its like."""

    get_rng_state = staticmethod(torch.get_rng_state)
    set_rng_state = staticmethod(torch.set_rng_state)

    def get_device_name(self, _index):
        return os.environ.get("SPARSEL_TEST_CHIP", "simulated")

    def synchronize(self, _device=None):
        pass


def pytest_configure():
    from torch.testing._internal.optests import generate_tests

    # torch can make this one of opcheck's checks only on the CPU, CUDA and XPU.
    generate_tests.ALL_TEST_UTILS["test_autograd_registration"] = lambda *_, **__: None


_setup_privateuseone_for_python_backend(NAME, _Module())
_fallback = torch.library.Library("_", "IMPL")
_fallback.fallback(_run_on_host, "PrivateUse1")
_kernels = torch.library.Library("aten", "IMPL")
_kernels.impl("_copy_from", _copy, "PrivateUse1")
_kernels.impl("_efficientzerotensor", _zeros, "PrivateUse1")
for _view in VIEWS:
    _kernel = torch.library.get_kernel(f"aten::{_view}", "CPU")
    _kernels.impl(_view, _kernel.call_boxed, "PrivateUse1", with_keyset=True)

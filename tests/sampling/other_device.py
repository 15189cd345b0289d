"""A program that samples on a device which can do nothing but copy to and from the host."""

import ctypes

import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

import torch_sparse  # noqa: F401

_setup_privateuseone_for_python_backend("npu")
CPU, NPU = 1, 12  # DLPack's numbers.


def seen_on(device, tensor):
    capsule = torch._C._to_dlpack(tensor)
    pointer = ctypes.pythonapi.PyCapsule_GetPointer
    pointer.restype, pointer.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
    (ctypes.c_int32 * 2).from_address(pointer(capsule, b"dltensor") + 8)[:] = device, 0
    return torch._C._from_dlpack(capsule)


def empty_strided(size, stride, dtype=None, **_options):
    return seen_on(NPU, torch.empty_strided(size, stride, dtype=dtype))


def copy(source, target, _non_blocking=False):
    seen_on(CPU, target).copy_(seen_on(CPU, source))
    return target


library = torch.library.Library("aten", "IMPL")
library.impl("empty_strided", empty_strided, "PrivateUse1")
library.impl("_copy_from", copy, "PrivateUse1")

ops = torch.ops.torch_sparse
ptr, col, seeds = (torch.tensor(ids).to("npu") for ids in ([0, 1, 2, 3], [1, 2, 0], [2]))
for result in (
    ops.random_walk(ptr, col, seeds, 2),
    ops.neighbor_sample(ptr, col, seeds, [1, 1], False, True)[0],
    ops.partition(ptr, col, None, 3, False),
):
    print(result.device.type, result.cpu().flatten().tolist())
for bad_seeds in (ptr, seeds.cpu()):
    try:
        ops.random_walk(ptr, col, bad_seeds, 2)
    except (IndexError, ValueError) as error:
        print(error)

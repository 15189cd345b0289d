"""Calls cuSPARSE directly: torch neither offers its algorithms nor keeps its preprocessing."""

import ctypes
import functools
from collections.abc import Callable
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_void_p
from typing import Any

import torch
from torch import Tensor

from benchmarks import BenchmarkError

ALGORITHMS = {"default": 0, "alg1": 4, "alg2": 6, "alg3": 12}
_FLOAT32, _INT32, _ZERO_BASED, _ROW_MAJOR, _UNTRANSPOSED, _TRANSPOSED = 0, 2, 0, 2, 0, 1
_NOT_SUPPORTED = 10


class NotSupportedError(BenchmarkError):
    pass


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcusparse.so.12")  # The copy that torch has loaded.


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), f"cusparse{name}")(*arguments):
        kind = NotSupportedError if status == _NOT_SUPPORTED else BenchmarkError
        raise kind(f"cusparse{name} returned status {status}")


def _create(name: str, *arguments: Any) -> c_void_p:
    handle = c_void_p()
    _call(f"Create{name}", byref(handle), *arguments)
    return handle


@functools.cache
def _session() -> c_void_p:
    return _create("")


def version() -> int:
    number = c_int()
    _call("GetVersion", _session(), byref(number))
    return number.value


def _address(tensor: Tensor) -> c_void_p:
    return c_void_p(tensor.data_ptr())


def _dense(mat: Tensor) -> c_void_p:
    sizes = map(c_int64, (*mat.shape, mat.stride(0)))
    return _create("DnMat", *sizes, _address(mat), _FLOAT32, _ROW_MAJOR)


def _sparse(rowptr: Tensor, col: Tensor, value: Tensor, n: int) -> c_void_p:
    sizes = map(c_int64, (len(rowptr) - 1, n, len(col)))
    arrays = map(_address, (rowptr, col, value))
    return _create("Csr", *sizes, *arrays, _INT32, _INT32, _ZERO_BASED, _FLOAT32)


def _prepared(
    name: str, operands: tuple[Any, ...], algorithm: int, out: Tensor, inputs: tuple[Tensor, ...]
) -> Callable[[], Tensor]:
    """Does all that can be done ahead, and returns the call that fills `out`."""
    *transposes, left, right, result = operands
    one, zero = byref(c_float(1)), byref(c_float(0))
    arguments = (_session(), *transposes, one, left, right, zero, result, _FLOAT32, algorithm)
    size = c_size_t()
    _call(f"{name}_bufferSize", *arguments, byref(size))
    buffer = torch.empty(size.value, dtype=torch.uint8, device=out.device)

    def run(step: str = name, _kept_alive: object = inputs) -> Tensor:
        _call("SetStream", _session(), c_void_p(torch.cuda.current_stream().cuda_stream))
        _call(step, *arguments, _address(buffer))
        return out

    run(f"{name}_preprocess")
    return run


def spmm(
    algorithm: str, rowptr: Tensor, col: Tensor, value: Tensor, mat: Tensor, out: Tensor
) -> Callable[[], Tensor]:
    matrices = _sparse(rowptr, col, value, len(mat)), _dense(mat), _dense(out)
    operands = _UNTRANSPOSED, _UNTRANSPOSED, *matrices
    return _prepared("SpMM", operands, ALGORITHMS[algorithm], out, (rowptr, col, value, mat))


def sddmm(rowptr: Tensor, col: Tensor, left: Tensor, right: Tensor) -> Callable[[], Tensor]:
    out = left.new_zeros(len(col))
    matrices = _dense(left), _dense(right), _sparse(rowptr, col, out, len(right))
    operands = _UNTRANSPOSED, _TRANSPOSED, *matrices
    return _prepared("SDDMM", operands, 0, out, (rowptr, col, left, right))

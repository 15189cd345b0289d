"""Mends Triton's interpreter where it differs from a chip, or is needlessly slow."""

import functools

import numpy as np
import torch
import triton.language as tl
from triton.runtime import interpreter

_cast = interpreter.InterpreterBuilder.cast_impl
_to_tensor = interpreter.ReduceScanOpIneterface.to_tensor
_reduce = interpreter.ReduceOps.apply_impl


def _cast_as_chips_do(builder, source, target):
    """The interpreter cuts bfloat16 short, and mangles its subnormals."""
    if (source.dtype.scalar, target.scalar) == (tl.float32, tl.bfloat16):
        bits = torch.from_numpy(source.data.copy()).bfloat16().view(torch.uint16).numpy()
    elif (source.dtype.scalar, target.scalar) == (tl.bfloat16, tl.float32):
        bits = (source.data.astype(np.uint32) << 16).view(np.float32)
    else:
        return _cast(builder, source, target)
    return interpreter.TensorHandle(bits, target.scalar)


def _with_its_own_dtype(scan, result, dtype):
    """NumPy widens sums of int32. The interpreter would then store 8 bytes for each."""
    return _to_tensor(scan, np.asarray(result).astype(interpreter._get_np_dtype(dtype)), dtype)


def _reduce_in_numpy(reduction, operands):
    """It does not know Ascend's own min and max, and would take their lanes one by one."""
    name = reduction.combine_fn.fn.__name__
    if name.startswith("_elementwise_m") and operands[0].dtype.is_int():
        return reduction.min_max(operands[0], np.max if "max" in name else np.min)
    return _reduce(reduction, operands)


interpreter.ReduceOps.apply_impl = _reduce_in_numpy
interpreter.InterpreterBuilder.cast_impl = _cast_as_chips_do
interpreter.ReduceScanOpIneterface.to_tensor = _with_its_own_dtype
# Each call of a helper would patch the language again.
interpreter._patch_lang = functools.cache(interpreter._patch_lang)
# It is given the device's own memory, so there is nothing to copy back.
interpreter.GridExecutor._restore_args_dev = lambda *_: None


def run(kernel, programs, args, constants):
    with np.errstate(all="ignore"):  # Hashes wrap around, and lanes beyond a row hold anything.
        kernel[(programs,)](*args, **constants)

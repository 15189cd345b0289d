"""Importing this module serves `torch.ops.fbgemm` operators, with or without fbgemm_gpu.

It has no names of its own. docs/fbgemm.md lists the operators.
"""

# ruff: noqa: F401
from sparsel import _ops  # First, as it explains a missing or old torch.

from . import (
    _bounds,
    _bucketize,
    _codecs,
    _dense,
    _devices,
    _fused,
    _hashing,
    _inner,
    _padding,
    _permute,
    _pooled,
    _quantized,
    _ranges,
    _regroup,
    _reset,
    _select,
    _sums,
    _unique,
)

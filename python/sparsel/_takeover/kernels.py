"""Puts a Python function in the place of one of ATen's kernels."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch

from sparsel._ops.autograd import uncompiled


def replace_kernel(
    library: torch.library.Library, overload: Any, key: str, function: Callable[..., Any]
) -> None:
    """`function` gets the kernel that it replaces, the dispatch keys, and then the arguments."""
    kernel = functools.partial(uncompiled, function, torch.library.get_kernel(overload, key))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Torch warns that a kernel is being replaced.
        library.impl(overload, kernel, key, with_keyset=True, allow_override=True)

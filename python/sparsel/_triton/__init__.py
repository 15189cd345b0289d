"""Kernels for devices that have a Triton but none of our native kernels. None has run on a chip.

Triton is whichever the vendor installed, and is imported only with the first kernel. The kernels
keep to the language of Triton 3.0. docs/contributing/triton.md has their rules.
"""

import importlib
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent

last_call = threading.local()
"""Its `was_served` is for the profile."""

FAMILIES = ("graph", "segments", "jagged", "tables")
_KERNELS_OF_MODULE = {
    "products": "spmm spmm_with_arg sddmm extremes_by_pointers segment_reduce",
    "winners": "extreme_value_grad extreme_mat_grad extreme_mat_grad_by_column",
    "messages": "reduce_messages write_messages",
    "indices": "ind2ptr ptr2ind group_ids transpose",
    "coalesce": "sort_coo group_coo",
    "lookups": "lookup lookup_packed lookup_weights_grad",
    "updates": "lookup_tables_grad update_tables step_tables",
    "sums": "complete_cumsum inclusive_cumsum exclusive_cumsum segment_sum_csr",
    "permutes": "permute_1d permute_2d permute_2d_flat permute_pooled_embs",
    "padding": "to_padded padding_gradient to_jagged_rows",
    "bounds": "bounds_check_indices",
}
KERNELS = {name: module for module, names in _KERNELS_OF_MODULE.items() for name in names.split()}


def kernel(name: str, portable: Callable[..., Any], grouped: Callable[..., Any]) -> Any:
    """Both it and `portable` take the schema's arguments, which `grouped` gives a function."""
    from .calls import serving

    function = getattr(importlib.import_module(f"{__name__}.{KERNELS[name]}"), name)
    return serving(name, grouped(function), portable)

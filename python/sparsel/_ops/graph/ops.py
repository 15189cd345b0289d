"""Every operator, as a function that compiles, and has gradients of any order. Scripts, traces
and exports get its saved form.

Indices are int64. A `value` is optional and of shape [entries, ...] unless noted. `m` counts
rows and `n` columns. Bad ids raise IndexError; bad shapes, dtypes and devices raise ValueError.
"""

from ..segments.by_ids import reduce_by_ids
from ..segments.cache import forget_groupings
from ..segments.segments import segment_reduce
from .coalesce import coalesce, group_coo, sort_coo, sort_order
from .convert import ind2ptr, ptr2ind, survey
from .diag import diagonal_length, non_diag_mask, set_diag
from .select import filter_entries, select_rows
from .spmm import spmm, spmm_with_arg
from .spspmm import spspmm
from .transpose import transpose, transpose_order

__all__ = [
    "coalesce",
    "diagonal_length",
    "filter_entries",
    "forget_groupings",
    "group_coo",
    "ind2ptr",
    "non_diag_mask",
    "ptr2ind",
    "reduce_by_ids",
    "segment_reduce",
    "select_rows",
    "set_diag",
    "sort_coo",
    "sort_order",
    "spmm",
    "spmm_with_arg",
    "spspmm",
    "survey",
    "transpose",
    "transpose_order",
]

"""Checks, or repairs in place, the bags of an embedding lookup."""

from ._portable import bounds as portable
from ._serving import Support, serve_natively

serve_natively(
    "bounds_check_indices(Tensor rows_per_table, Tensor(a!) indices, Tensor(b!) offsets,"
    " int bounds_check_mode, Tensor(c!) warning, Tensor(d!)? weights=None, Tensor? B_offsets=None,"
    " SymInt max_B=-1, Tensor? b_t_map=None, int info_B_num_bits=-1, int info_B_mask=-1,"
    " int bounds_check_version=1, bool prefetch_pipeline=False) -> ()",
    portable.bounds_check_indices,
    fake=lambda *args: None,
    support=Support("indices"),
)

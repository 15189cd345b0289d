"""Checks, or repairs in place, the bags of an embedding lookup."""

from typing import Any

import torch

from sparsel._ops import backends
from sparsel._ops.jagged import bounds

from ._serving import Support, serve

serve(
    "bounds_check_indices(Tensor rows_per_table, Tensor(a!) indices, Tensor(b!) offsets,"
    " int bounds_check_mode, Tensor(c!) warning, Tensor(d!)? weights=None, Tensor? B_offsets=None,"
    " SymInt max_B=-1, Tensor? b_t_map=None, int info_B_num_bits=-1, int info_B_mask=-1,"
    " int bounds_check_version=1, bool prefetch_pipeline=False) -> ()",
    bounds.bounds_check_indices,
    support=Support("indices"),
)


_check = torch.ops.fbgemm.bounds_check_indices.default


# Only the compiler comes here. It believes the schema, and copies `weights` back; if they need a
# gradient, torch 2.14 can copy another tensor's values over them. No kernel of ours, and none
# for the CPU, writes to them.
def _hiding_weights(*args: Any, **options: Any) -> None:
    options.pop("weights", None)
    with torch._C._AutoDispatchBelowAutograd():
        _check(*[None if at == 5 else each for at, each in enumerate(args)], **options)


for _device in {"CPU", *filter(backends.may_displace, backends.native_libraries())}:
    _check.py_impl(getattr(torch._C.DispatchKey, f"Autograd{_device}"))(_hiding_weights)

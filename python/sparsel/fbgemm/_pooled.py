"""Permutes the column blocks of pooled embeddings."""

from typing import Any

import torch
from torch import Tensor

from sparsel._torch.autograd import apply, save, saved
from sparsel._torch.carry import is_kernel_dtype
from sparsel._torch.library import kernel

from ._portable import permute as portable
from ._serving import Declined, Support, serve


@kernel(
    "permute_pooled_embs(Tensor pooled_embs, Tensor offset_dim_list, Tensor permute_list)"
    " -> Tensor",
    portable.permute_pooled_embs,
)
def _shapes(pooled_embs: Tensor, *lists: Tensor) -> Tensor:
    return pooled_embs.new_empty(pooled_embs.shape)


class _Permute(torch.autograd.Function):
    @staticmethod
    def compute(pooled_embs: Tensor, offsets: Tensor, permute: Tensor, *inverse: Tensor) -> Tensor:
        if not is_kernel_dtype(pooled_embs) and pooled_embs.dtype != torch.bool:
            raise Declined(f"pooled_embs has dtype {pooled_embs.dtype}")
        return torch.ops.sparsel.permute_pooled_embs.default(pooled_embs, offsets, permute)

    @staticmethod
    def forward(ctx: Any, pooled_embs: Tensor, *lists: Tensor) -> Tensor:
        save(ctx, *lists)
        return _Permute.compute(pooled_embs, *lists)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        lists = saved(ctx)
        return apply(_Permute, grad, *lists[2:], *lists[:2]), None, None, None, None


for _suffix in ("", "_split", "_auto_grad", "_auto_grad_split"):
    serve(
        f"permute_pooled_embs{_suffix}(Tensor pooled_embs, Tensor offset_dim_list,"
        " Tensor permute_list, Tensor inv_offset_dim_list, Tensor inv_permute_list) -> Tensor",
        _Permute.compute,
        autograd=lambda *args: apply(_Permute, *args),
        fake=_shapes,
        support=Support("any", "pooled_embs"),
    )

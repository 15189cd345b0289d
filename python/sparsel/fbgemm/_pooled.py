"""Permutes the column blocks of pooled embeddings."""

import functools
from typing import Any

import torch
from torch import Tensor

from sparsel._ops.autograd import apply, needs_gradient, save, saved
from sparsel._ops.graph.carry import is_kernel_dtype
from sparsel._ops.jagged import permute as jagged
from sparsel._ops.jagged.forms import flat
from sparsel._ops.jagged.offsets import offsets_of
from sparsel._ops.library import KERNELS, guarded

from ._autograd import below_autograd
from ._recording import can_read
from ._serving import Declined, Support, serve

_check_blocks = guarded(
    "permute_pooled_embs", jagged.check_blocks, ("pooled_embs", "offset_dim_list", "permute_list")
)


class _Permute(torch.autograd.Function):
    @staticmethod
    def compute(pooled_embs: Tensor, offsets: Tensor, permute: Tensor, *inverse: Tensor) -> Tensor:
        return jagged.permute_pooled_embs(pooled_embs, offsets, permute)

    @staticmethod
    def forward(ctx: Any, pooled_embs: Tensor, *lists: Tensor) -> Tensor:
        save(ctx, *lists)
        ctx.set_materialize_grads(len(lists) > 2)  # Only FBGEMM's `_auto_grad` forms make zeros.
        return _Permute.compute(pooled_embs, *lists)

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None) -> tuple[Tensor | None, ...]:
        if grad is None:
            return None, None, None
        offsets, permute, *inverse = lists = saved(ctx)
        inverse = inverse or _inverse_lists(grad, offsets, permute)
        return _permute(grad, *inverse, offsets, permute), *[None] * len(lists)


def _inverse_lists(grad: Tensor, offsets: Tensor, permute: Tensor) -> list[Tensor]:
    if grad.numel() == 0:  # Then nothing has checked the lists, and nothing reads them.
        return [offsets, permute]
    blocks = permute.long().clamp(0, permute.numel() - 1)  # A GPU tells of a bad one only later.
    return [offsets_of(offsets.diff()[blocks]), blocks.argsort()]


def _permute(pooled_embs: Tensor, offsets: Tensor, permute: Tensor, *inverse: Tensor) -> Tensor:
    offsets, permute = flat(offsets), flat(permute)
    if not is_kernel_dtype(pooled_embs) and pooled_embs.dtype != torch.bool:
        if can_read(permute) and pooled_embs.numel() > 0:  # The original trusts the list.
            _check_blocks(pooled_embs, offsets, permute)
        raise Declined(f"pooled_embs has dtype {pooled_embs.dtype}")
    try:
        return apply(_Permute, pooled_embs, offsets, permute, *inverse)
    except ValueError:
        if pooled_embs.numel() == 0 or _is_permutation(pooled_embs, offsets, permute):
            raise
    # FBGEMM cuts at the inner offsets and joins the blocks, which may repeat.
    blocks = pooled_embs.tensor_split(offsets[1 : permute.numel()].tolist(), 1)
    return torch.cat([blocks[at] for at in permute.tolist()], 1)


def _is_permutation(pooled_embs: Tensor, offsets: Tensor, permute: Tensor) -> bool:
    """Whether the kernel takes these lists. Raises if FBGEMM's way cannot either."""
    _check_blocks(pooled_embs, offsets, permute)
    count, ends = permute.numel(), (int(offsets[0]), int(offsets[-1]))
    is_whole = offsets.numel() == count + 1 and ends == (0, pooled_embs.size(1))
    return is_whole and len(set(permute.tolist())) == count


def _differentiable(name: str, pooled_embs: Tensor, *lists: Tensor) -> Tensor:
    if torch._C._len_torch_dispatch_stack() > 0 and not needs_gradient(pooled_embs):
        # A compiler cannot see the lists, so its graph must come back here when it runs.
        return below_autograd(getattr(torch.ops.fbgemm, name), pooled_embs, *lists)
    # The other forms of FBGEMM's never read the inverse lists.
    return _permute(pooled_embs, *(lists if "auto_grad" in name else lists[:2]))


for _suffix in ("", "_split", "_auto_grad", "_auto_grad_split"):
    serve(
        f"permute_pooled_embs{_suffix}(Tensor pooled_embs, Tensor offset_dim_list,"
        " Tensor permute_list, Tensor inv_offset_dim_list, Tensor inv_permute_list) -> Tensor",
        _permute,
        autograd=functools.partial(_differentiable, f"permute_pooled_embs{_suffix}"),
        fake=KERNELS[jagged.permute_pooled_embs].shapes,
        support=Support("any", "pooled_embs"),
    )

"""Permutes column blocks. It is no module, so that it stays out of checkpoints."""

import torch
from torch import Tensor

from ._blocks import block_lists


class PermutePooledEmbeddings:
    def __init__(
        self, embs_dims: list[int], permute: list[int], device: torch.device | None = None
    ) -> None:
        self._offset_dim_list, self._permute, self._inv_offset_dim_list, self._inv_permute = (
            block_lists(embs_dims, permute, device).values()
        )

    def __call__(self, pooled_embs: Tensor) -> Tensor:
        lists = self._offset_dim_list, self._permute, self._inv_offset_dim_list, self._inv_permute
        return torch.ops.fbgemm.permute_pooled_embs_auto_grad(
            pooled_embs, *[each.to(device=pooled_embs.device) for each in lists]
        )

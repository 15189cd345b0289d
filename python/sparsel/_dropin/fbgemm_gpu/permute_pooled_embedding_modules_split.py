"""Permutes column blocks, as a module."""

import torch
from torch import Tensor, nn

from ._blocks import block_lists


@torch.fx.wrap
def _beside(numbers: Tensor, other: Tensor) -> Tensor:
    return numbers.to(other.device)


class PermutePooledEmbeddingsSplit(nn.Module):
    _offset_dim_list: Tensor
    _permute: Tensor
    _inv_offset_dim_list: Tensor
    _inv_permute: Tensor

    def __init__(
        self, embs_dims: list[int], permute: list[int], device: torch.device | None = None
    ) -> None:
        super().__init__()
        for name, numbers in block_lists(embs_dims, permute, device).items():
            self.register_buffer(name, numbers)

    def forward(self, pooled_embs: Tensor) -> Tensor:
        return torch.ops.fbgemm.permute_pooled_embs_auto_grad_split(
            pooled_embs,
            _beside(self._offset_dim_list, pooled_embs),
            _beside(self._permute, pooled_embs),
            _beside(self._inv_offset_dim_list, pooled_embs),
            _beside(self._inv_permute, pooled_embs),
        )

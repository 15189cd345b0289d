"""Portable permutation of column blocks."""

from torch import Tensor

from sparsel._torch.portable.checks import INDEX_DTYPES, check_pointers, check_shape

from .segments import check_permutation, offsets_of, positions


def permute_pooled_embs(
    pooled_embs: Tensor, offset_dim_list: Tensor, permute_list: Tensor
) -> Tensor:
    if pooled_embs.numel() == 0:
        return pooled_embs.new_empty(pooled_embs.shape)
    if pooled_embs.dim() < 2:
        shape = list(pooled_embs.shape)
        raise ValueError(f"pooled_embs must have 2 or more dimensions, but has shape {shape}")
    check_shape("offset_dim_list", offset_dim_list, [permute_list.numel() + 1])
    check_pointers("offset_dim_list", offset_dim_list, pooled_embs.size(1), INDEX_DTYPES)
    check_permutation("permute_list", permute_list)
    blocks = permute_list.long()
    columns = positions(offset_dim_list[blocks], offsets_of(offset_dim_list.diff()[blocks]))
    return pooled_embs.index_select(1, columns).contiguous()

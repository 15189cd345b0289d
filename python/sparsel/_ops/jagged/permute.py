"""The reordering of bags and of column blocks."""

import torch
from torch import Tensor

from ..checks import (
    INDEX_DTYPES,
    check_dtype,
    check_ids,
    check_pointers,
    check_shape,
    check_size,
    first_true,
)
from ..library import data_dependent_size, declare
from ..schemas import Size
from .forms import bag_weights, flat
from .offsets import (
    check_countable,
    check_offsets,
    check_permutation,
    checked_offsets_of,
    offsets_of,
    positions,
)

Jagged = tuple[Tensor, Tensor, Tensor | None]
"""(lengths, values, weights)."""


def _jagged_shapes(
    lengths: Tensor, values: Tensor, weights: Tensor | None, total: int | None
) -> Jagged:
    total = data_dependent_size() if total is None else total
    new_weights = None if weights is None else weights.new_empty([total, *weights.shape[1:]])
    return lengths, values.new_empty(total), new_weights


def _shapes_1d(
    permute: Tensor, lengths: Tensor, values: Tensor, weights: Tensor | None, total: int | None
) -> Jagged:
    return _jagged_shapes(
        lengths.new_empty(permute.numel()), values, bag_weights(weights, values), total
    )


@declare(_shapes_1d)
def permute_1d(
    permute: Tensor, lengths: Tensor, values: Tensor, weights: Tensor | None, total: Size | None
) -> Jagged:
    permute, weights = flat(permute), bag_weights(weights, values)
    check_ids("permute", permute, lengths.numel(), INDEX_DTYPES)
    bags, offsets = permute.long(), _offsets_into(values, lengths)
    moved = _gather(offsets, bags, values, weights, "permuted_lengths_sum", total)
    return lengths.flatten()[bags], *moved


def _shapes_2d(
    permute: Tensor, lengths: Tensor, values: Tensor, weights: Tensor | None, total: int | None
) -> Jagged:
    lengths = lengths.new_empty([permute.numel(), lengths.size(1)])
    return _jagged_shapes(lengths, values, bag_weights(weights, values), total)


@declare(_shapes_2d)
def permute_2d(
    permute: Tensor, lengths: Tensor, values: Tensor, weights: Tensor | None, total: Size | None
) -> Jagged:
    if lengths.dim() != 2:
        raise ValueError(f"lengths must be 2-D, but has shape {list(lengths.shape)}")
    permute, weights = flat(permute), bag_weights(weights, values)
    check_ids("permute", permute, lengths.size(0), INDEX_DTYPES)
    first_bags = torch.arange(lengths.size(0) + 1, device=lengths.device) * lengths.size(1)
    features, offsets = permute.long(), _offsets_into(values, lengths)[first_bags]
    moved = _gather(offsets, features, values, weights, "permuted_lengths_sum", total)
    return lengths.index_select(0, features).contiguous(), *moved


def _shapes_flat(
    permute: Tensor,
    lengths: Tensor,
    stride: int,
    values: Tensor,
    weights: Tensor | None,
    total: int | None,
) -> Jagged:
    lengths = lengths.new_empty(permute.numel() * stride)
    return _jagged_shapes(lengths, values, bag_weights(weights, values), total)


@declare(_shapes_flat)
def permute_2d_flat(
    permute: Tensor,
    lengths: Tensor,
    values: Tensor,
    stride: Size,
    weights: Tensor | None,
    total: Size | None,
) -> Jagged:
    permute, features = flat(permute), _count_features("stride", stride, lengths)
    if stride == 0:  # Any number of features has no lengths.
        check_ids("permute", permute, 2**63 - 1, INDEX_DTYPES)
        permute = permute[:0]
    lengths, values, weights = permute_2d(
        permute, lengths.reshape(features, stride), values, weights, total
    )
    return lengths.flatten(), values, weights


def _shapes_keyed(
    lengths: Tensor,
    indices: Tensor,
    batch_size: int,
    values: Tensor,
    weights: Tensor | None,
    total: int | None,
) -> list[Tensor]:
    bags = lengths.numel() // torch.sym_max(batch_size, 1) * indices.numel()
    lengths, values, weights = _jagged_shapes(lengths.new_empty(bags), values, weights, total)
    return [values, lengths] + ([] if weights is None else [weights])


@declare(_shapes_keyed)
def keyed_select(
    values: Tensor,
    lengths: Tensor,
    offsets: Tensor,
    indices: Tensor,
    batch_size: Size,
    weights: Tensor | None,
    total: Size | None,
) -> list[Tensor]:
    if values.dim() != 1:
        raise ValueError(f"values must be 1-D, but has shape {list(values.shape)}")
    check_dtype("lengths", lengths, INDEX_DTYPES)
    check_shape("offsets", offsets, [lengths.numel() + 1])
    keys = torch.arange(_count_features("batch_size", batch_size, lengths), device=values.device)
    check_ids("indices", indices, batch_size, INDEX_DTYPES)
    check_offsets("offsets", offsets, values.numel())
    lengths, steps = lengths.flatten(), offsets.diff()
    if (at := first_true(lengths != steps)) is not None:
        raise ValueError(f"lengths[{at}] is {int(lengths[at])}, but offsets gives {int(steps[at])}")
    bags = (keys[:, None] * batch_size + indices).flatten()
    values, weights = _gather(offsets, bags, values, weights, "selected_lengths_sum", total)
    return [values, lengths[bags]] + ([] if weights is None else [weights])


@declare(lambda permute: permute.new_empty(permute.shape))
def invert_permute(permute: Tensor) -> Tensor:
    check_countable("permute", permute, permute.numel())
    check_permutation("permute", flat(permute))
    return flat(permute).argsort().to(permute.dtype).view(permute.shape)


@declare(lambda pooled_embs: pooled_embs.new_empty(pooled_embs.shape))
def permute_pooled_embs(
    pooled_embs: Tensor, offset_dim_list: Tensor, permute_list: Tensor
) -> Tensor:
    if pooled_embs.numel() == 0:
        return pooled_embs.new_empty(pooled_embs.shape)
    _check_has_columns(pooled_embs)
    check_shape("offset_dim_list", offset_dim_list, [permute_list.numel() + 1])
    check_pointers("offset_dim_list", offset_dim_list, pooled_embs.size(1), INDEX_DTYPES)
    check_permutation("permute_list", permute_list)
    blocks = permute_list.long()
    columns = positions(offset_dim_list[blocks], offsets_of(offset_dim_list.diff()[blocks]))
    return pooled_embs.index_select(1, columns).contiguous()


def check_blocks(pooled_embs: Tensor, offset_dim_list: Tensor, permute_list: Tensor) -> None:
    """What FBGEMM needs, which reads neither the first offset nor the last."""
    _check_has_columns(pooled_embs)
    count = permute_list.numel()
    check_ids("permute_list", permute_list, count, INDEX_DTYPES)
    if count == 0 or offset_dim_list.numel() < count:
        raise ValueError(
            f"permute_list has {count} blocks and offset_dim_list has {offset_dim_list.numel()} "
            f"offsets, for {pooled_embs.size(1)} columns"
        )
    check_offsets("offset_dim_list", offset_dim_list[:count], pooled_embs.size(1))


def _check_has_columns(pooled_embs: Tensor) -> None:
    if pooled_embs.dim() < 2:
        shape = list(pooled_embs.shape)
        raise ValueError(f"pooled_embs must have 2 or more dimensions, but has shape {shape}")


def _count_features(name: str, batch_size: int, lengths: Tensor) -> int:
    check_size(name, batch_size)
    bags = lengths.numel()
    if bags % batch_size if batch_size else bags:
        raise ValueError(f"{name} is {batch_size}, which does not divide the {bags} lengths")
    return bags // max(batch_size, 1)


def _offsets_into(values: Tensor, lengths: Tensor) -> Tensor:
    offsets = checked_offsets_of("lengths", lengths)
    if (total := int(offsets[-1])) > values.numel():
        raise ValueError(f"lengths add up to {total}, but there are {values.numel()} values")
    return offsets


def _gather(
    offsets: Tensor,
    picks: Tensor,
    values: Tensor,
    weights: Tensor | None,
    total_name: str,
    total: int | None,
) -> tuple[Tensor, Tensor | None]:
    if weights is not None:
        shape, end = list(weights.shape), int(offsets[-1])
        if not shape or shape[0] < end:
            raise ValueError(f"weights has shape {shape}, but the bags end at {end}")
    new_offsets = offsets_of(offsets.diff()[picks])
    if total not in (None, actual := int(new_offsets[-1])):
        raise ValueError(f"{total_name} is {total}, but the picked lengths add up to {actual}")
    source = positions(offsets[picks], new_offsets)
    new_weights = None if weights is None else weights.index_select(0, source).contiguous()
    return values.flatten().index_select(0, source), new_weights

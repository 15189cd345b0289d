"""Brings each form of a batch into the kernels' one: all ids in a row, feature by feature."""

from collections.abc import Sequence

import torch
from torch import Tensor

from sparsel._ops.autograd import is_eager

Batch = Tensor | Sequence[Tensor]
OptionalBatch = Tensor | Sequence[Tensor | None] | None
Packed = tuple[Tensor, Tensor, Tensor | None]


def packed(features: int, ids: Batch, offsets: OptionalBatch, weights: OptionalBatch) -> Packed:
    if not isinstance(ids, Tensor):
        return _from_lists(
            _one_each("ids", ids, features),
            _one_each("offsets", offsets, features),
            _one_each("per_sample_weights", weights, features),
        )
    if not isinstance(offsets, Tensor | None) or not isinstance(weights, Tensor | None):
        raise TypeError(
            "ids is a tensor, so offsets and per_sample_weights must be tensors or None"
        )
    _check_weights("per_sample_weights", weights, ids)
    if offsets is not None:
        return ids, offsets, weights
    if ids.dim() not in (2, 3) or ids.size(1) != features:
        raise ValueError(
            f"without offsets, ids must have shape [batch, {features}] or "
            f"[batch, {features}, ids in a bag], but has {list(ids.shape)}"
        )
    length = ids.size(2) if ids.dim() == 3 else 1
    offsets = torch.arange(ids.size(0) * features + 1, device=ids.device) * length
    by_feature = None if weights is None else weights.transpose(0, 1).flatten()
    return ids.transpose(0, 1).flatten(), offsets, by_feature


def _one_each(name: str, given: OptionalBatch, features: int) -> list:
    if given is None:
        return [None] * features
    if isinstance(given, Tensor):
        raise TypeError(f"ids is a list, so {name} must be a list or None")
    if len(given) != features:
        raise ValueError(
            f"{name} must have one tensor for each of {features} features, but has {len(given)}"
        )
    if not isinstance(given, Sequence) or not all(
        isinstance(each, Tensor) or (each is None and name != "ids") for each in given
    ):
        raise TypeError(f"{name} must be a tensor, or a list or tuple of tensors")
    return list(given)


def _check_weights(name: str, weights: Tensor | None, ids: Tensor) -> None:
    if weights is not None and weights.shape != ids.shape:
        raise ValueError(
            f"{name} must have the ids' shape {list(ids.shape)}, but has {list(weights.shape)}"
        )


def _from_lists(
    ids: list[Tensor], offsets: list[Tensor | None], weights: list[Tensor | None]
) -> Packed:
    starts = [_bag_starts(at, each, offsets[at]) for at, each in enumerate(ids)]
    for at, each in enumerate(starts):
        _check_weights(f"per_sample_weights[{at}]", weights[at], ids[at])
        if each.size(0) != starts[0].size(0):
            raise ValueError(
                f"feature {at} has {each.size(0)} bags, but feature 0 has {starts[0].size(0)}"
            )
    shifts = [0]
    for each in ids:
        shifts.append(shifts[-1] + each.numel())
    bases, stacked = _beside(ids[0], shifts), torch.stack(starts)
    shifted = stacked + bases[:-1, None]
    # Shifted, a first offset other than 0 would quietly give ids to the feature before.
    if stacked.is_cpu:
        torch._assert_async((stacked[:, :1] == 0).all(), "each feature's offsets must start with 0")
    else:  # A failed assertion would leave a GPU unusable, so the lookup gets a -1 to refuse.
        shifted[:, :1].masked_fill_(stacked[:, :1] != 0, -1)
    all_offsets = torch.cat([shifted.flatten(), bases[-1:]])
    all_ids = torch.cat([each.flatten() for each in ids])
    if all(each is None for each in weights):
        return all_ids, all_offsets, None
    filled = [
        torch.ones_like(own_ids, dtype=torch.float32) if each is None else each
        for own_ids, each in zip(ids, weights, strict=True)
    ]
    return all_ids, all_offsets, torch.cat([each.flatten() for each in filled])


def _beside(tensor: Tensor, numbers: list[int]) -> Tensor:
    if tensor.is_cuda and is_eager() and torch.cuda.is_current_stream_capturing():
        # A replay would copy from host memory that is long gone.
        return torch.stack([tensor.new_full((), each, dtype=torch.int64) for each in numbers])
    return torch.tensor(numbers, device="cpu").to(tensor.device, non_blocking=tensor.is_cuda)


def _bag_starts(feature: int, ids: Tensor, offsets: Tensor | None) -> Tensor:
    if offsets is not None and ids.dim() == offsets.dim() == 1:
        return offsets
    if offsets is None and ids.dim() in (1, 2):
        return torch.arange(ids.size(0), device=ids.device) * (ids.size(1) if ids.dim() == 2 else 1)
    given = "no offsets" if offsets is None else f"offsets of shape {list(offsets.shape)}"
    raise ValueError(
        f"feature {feature} has ids of shape {list(ids.shape)} and {given}, but needs 1-D ids with "
        "1-D offsets, or ids of shape [batch] or [batch, ids in a bag] without"
    )

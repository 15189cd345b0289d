"""Torch's clipping of gradients, on their rows alone where those are known."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from sparsel._ops.autograd import is_observed, uncompiled
from sparsel._ops.tables.row_gradients import RowSums

from . import buffers


def _listed(tensors: Any) -> list[Any]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _rows_of(grad: Tensor | None) -> RowSums | None:
    known = None if grad is None else buffers.known_rows(grad)
    return known if known is not None and len(known.rows) > 0 else None


def total_norm(
    original: Callable[..., Tensor],
    tensors: Any,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    if not is_observed() and float(norm_type) >= 0:  # Zeros then add nothing.
        tensors = uncompiled(_without_zeros, _listed(tensors))
    return original(tensors, norm_type, error_if_nonfinite, foreach)


def _without_zeros(tensors: list[Tensor]) -> list[Tensor]:
    return [each if (known := _rows_of(each)) is None else known.sums for each in tensors]


def clip_to_norm(
    original: Callable[..., None],
    parameters: Any,
    max_norm: float,
    total_norm: Tensor,
    foreach: bool | None = None,
) -> None:
    def clip(some: Any) -> None:
        original(some, max_norm, total_norm, foreach)

    # A norm of NaN would turn the zeros into that.
    _clip(
        clip, parameters, lambda: bool((float(max_norm) / (total_norm + 1e-6) > -torch.inf).all())
    )


def clip_to_value(
    original: Callable[..., None], parameters: Any, clip_value: float, foreach: bool | None = None
) -> None:
    def clip(some: Any) -> None:
        original(some, clip_value, foreach)

    _clip(clip, parameters, lambda: float(clip_value) >= 0)


def _clip(clip: Callable[[Any], None], parameters: Any, keeps_zeros: Callable[[], bool]) -> None:
    if is_observed():
        return clip(parameters)
    return uncompiled(_clip_rows, clip, _listed(parameters), keeps_zeros)


def _clip_rows(
    clip: Callable[[Any], None], parameters: list[Any], keeps_zeros: Callable[[], bool]
) -> None:
    called_as = "clip_grad"  # noqa: F841 (for the profile)
    known = [_rows_of(each.grad) for each in parameters]
    if not any(known) or not keeps_zeros():
        return clip(parameters)
    # Torch clips a parameter whose gradient is those rows. One listed twice is clipped twice.
    stand_ins: dict[int, tuple[Tensor, RowSums, Any]] = {}
    for parameter, rows in zip(parameters, known, strict=True):
        if rows is not None:
            stand_in = rows.sums.detach()
            stand_in.grad = rows.sums.clone()
            stand_ins[id(parameter)] = parameter.grad, rows, stand_in
    clip([stand_ins[id(each)][2] if id(each) in stand_ins else each for each in parameters])
    for grad, rows, stand_in in stand_ins.values():
        if not torch.equal(stand_in.grad, rows.sums):
            buffers.rewrite(grad, RowSums(rows.rows, stand_in.grad))
        torch.autograd.graph.increment_version(grad)

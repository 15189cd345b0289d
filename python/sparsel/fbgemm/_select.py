"""Selects rows from several matrices at once, and bags of rows from a jagged one."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from sparsel._ops.checks import INDEX_DTYPES, check_ids
from sparsel._ops.jagged.offsets import check_offsets, offsets_of, positions
from sparsel._ops.library import data_dependent_size

from ._serving import supply


def _from_each(inputs: list[Tensor], indices: list[Tensor]) -> list[Tensor]:
    if len(inputs) != len(indices):
        raise ValueError(f"there are {len(inputs)} inputs, but {len(indices)} lists of indices")
    return [rows.index_select(0, ids) for rows, ids in zip(inputs, indices, strict=True)]


def _from_flat(
    inputs: Tensor,
    indices: Tensor,
    counts: list[int],
    rows: list[int],
    columns: list[int],
    side_by_side: bool,
) -> Tensor:
    if not len(counts) == len(rows) == len(columns):
        raise ValueError("input_num_indices, input_rows and input_columns differ in length")
    if not counts:
        return inputs.new_empty(0)
    shapes = list(zip(rows, columns, strict=True))
    parts = inputs.flatten().split([height * width for height, width in shapes])
    matrices = [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]
    selected = _from_each(matrices, list(indices.flatten().split(counts)))
    if side_by_side:
        return torch.cat(selected, 1).flatten()
    return torch.cat([each.flatten() for each in selected])


def _bag_shapes(values: Tensor, _: Tensor, __: Tensor, ___: Tensor, total: int | None) -> Tensor:
    return values.new_empty(data_dependent_size() if total is None else total, values.size(1))


def _bags(
    values: Tensor, indices: Tensor, ends: Tensor, new_ends: Tensor, total: int | None
) -> Tensor:
    """Both lists of offsets come without their leading 0."""
    if values.dim() != 2:
        raise ValueError(f"values must be 2-D, but has shape {list(values.shape)}")
    offsets = pad(ends, (1, 0))
    check_offsets("input_offsets", offsets, values.size(0))
    check_ids("indices", indices, ends.numel(), INDEX_DTYPES)
    new_offsets = offsets_of(offsets.diff()[indices])
    if not torch.equal(new_offsets[1:], new_ends.long()):
        raise ValueError("output_offsets must be the running sums of the selected bags' lengths")
    rows = positions(offsets[indices], new_offsets)
    if total is not None and not 0 <= total <= rows.numel():
        raise ValueError(f"num_dense_output_rows is {total}, but {rows.numel()} rows are selected")
    return values.detach().index_select(0, rows[:total])


supply(
    "group_index_select_dim0(Tensor[] input_group, Tensor[] indices_group) -> Tensor[]",
    _from_each,
    gradients="input_group",
)
supply(
    "batch_index_select_dim0(Tensor inputs, Tensor indices, SymInt[] input_num_indices,"
    " SymInt[] input_rows, SymInt[] input_columns, bool permute_output_dim_0_1=False) -> Tensor",
    _from_flat,
    gradients="inputs",
)
supply(
    "jagged_index_select_2d_forward_v2(Tensor values, Tensor indices, Tensor input_offsets,"
    " Tensor output_offsets, int? num_dense_output_rows=None) -> Tensor",
    _bags,
    fake=_bag_shapes,
)

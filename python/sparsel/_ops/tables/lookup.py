"""The operators that read table rows in the order of the ids."""

import torch
from torch import Tensor

from ..library import declare
from ..schemas import Size
from .arguments import DTYPE_OF_FORMAT, Bags, Packing, Tables, result_shape
from .layout import Feature, Layout, layout_for_gradient
from .rows import decode


def _shapes(tables: Tables, bags: Bags, size: int, result_format: int) -> Tensor:
    shape = result_shape(tables.starts, bags, size)
    return tables.weights.new_empty(shape, dtype=DTYPE_OF_FORMAT[result_format])


@declare(_shapes)
def lookup(tables: Tables, bags: Bags, size: Size, result_format: int) -> Tensor:
    return _lookup(tables, None, bags, size, result_format)


@declare(_shapes)
def lookup_packed(
    tables: Tables, packing: Packing, bags: Bags, size: Size, result_format: int
) -> Tensor:
    return _lookup(tables, packing, bags, size, result_format)


@declare(lambda bags: bags.ids.new_empty(bags.ids.shape, dtype=torch.float32))
def lookup_weights_grad(tables: Tables, bags: Bags, grad: Tensor) -> Tensor:
    grad = grad.contiguous()
    layout = layout_for_gradient(tables, bags, grad)
    out = grad.new_zeros(bags.ids.shape)
    for feature in layout.features:
        for block in feature.blocks:
            results = layout.divided(layout.results(grad, feature, block), block)
            for chunk in layout.chunks(feature, block):
                rows = _read(tables, None, feature, bags.ids[chunk.entries])
                out[chunk.entries] = (rows * results[chunk.bags]).sum(1)
    return out


def table_of(weights: Tensor, start: int, rows: int, stride: int) -> Tensor:
    return weights[start : start + rows * stride].view(rows, stride)


def _lookup(
    tables: Tables, packing: Packing | None, bags: Bags, size: int, result_format: int
) -> Tensor:
    if result_format not in DTYPE_OF_FORMAT:
        raise ValueError("the result must be float32, float16 or bfloat16")
    layout = Layout(tables, packing, bags, size)
    out = tables.weights.new_empty(layout.shape, dtype=DTYPE_OF_FORMAT[result_format])
    for feature in layout.features:
        for block in feature.blocks:
            results = layout.results(out, feature, block)
            sums = results.new_zeros(results.shape, dtype=torch.float32)
            for chunk in layout.chunks(feature, block):
                rows = _read(tables, packing, feature, bags.ids[chunk.entries])
                sums.index_add_(0, chunk.bags, layout.weighted(rows, chunk))
            results.copy_(layout.divided(sums, block))
    return out


def _read(tables: Tables, packing: Packing | None, feature: Feature, ids: Tensor) -> Tensor:
    if feature.rows == 0:
        return ids.new_zeros(len(ids), feature.width, dtype=torch.float32)
    table = table_of(tables.weights, feature.start, feature.rows, feature.stride)
    rows = table.index_select(0, ids.clamp(min=0))
    rows = decode(rows, feature.row_format, feature.width, packing) if packing else rows.float()
    return rows.masked_fill((ids < 0).unsqueeze(1), 0)

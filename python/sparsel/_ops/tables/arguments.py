"""The arguments of the table kernels, in the order of their schemas.

include/sparsel/embedding.h says what each means.
"""

from typing import NamedTuple

import torch
from torch import Tensor

SUM, MEAN, NONE = range(3)
SGD, ADAGRAD, ROWWISE_ADAGRAD, ADAM = range(4)
FLOAT32, FLOAT16, INT8, INT4, INT2, BFLOAT16, FLOAT8 = range(7)

DTYPE_OF_FORMAT = {FLOAT32: torch.float32, FLOAT16: torch.float16, BFLOAT16: torch.bfloat16}
FORMAT_OF_DTYPE = {dtype: code for code, dtype in DTYPE_OF_FORMAT.items()}
ELEMENT_BITS = {FLOAT32: 32, FLOAT16: 16, INT8: 8, INT4: 4, INT2: 2, BFLOAT16: 16, FLOAT8: 8}
CODED_FORMATS = (INT8, INT4, INT2)
HEADER_BYTES = 4


def row_bytes(row_format: int, width: int) -> int:
    header = HEADER_BYTES if row_format in CODED_FORMATS else 0
    return header + (width * ELEMENT_BITS[row_format] + 7) // 8


class Tables(NamedTuple):
    weights: Tensor
    starts: Tensor
    columns: Tensor
    first_rows: Tensor | None


class Packing(NamedTuple):
    formats: Tensor
    row_alignment: int = 1
    exponent_bits: int = 4
    exponent_bias: int = 7


class Bags(NamedTuple):
    ids: Tensor
    offsets: Tensor
    pooling: int
    sample_weights: Tensor | None
    variable: list[Tensor]  # Empty, or first_bags, rank_bags and out_starts.


class Optimizer(NamedTuple):
    """What changes from step to step is a tensor, so that a compiled graph need not change."""

    method: int
    learning_rate: Tensor
    eps: float = 0.0
    weight_decay: float = 0.0
    decoupled: bool = False
    max_norm: float = 0.0
    beta1: float = 0.0
    beta2: float = 0.0
    step: Tensor | None = None
    rounding_seed: Tensor | None = None
    first: Tensor | None = None
    first_starts: Tensor | None = None
    second: Tensor | None = None
    second_starts: Tensor | None = None
    row_steps: Tensor | None = None
    row_steps_starts: Tensor | None = None


def result_shape(starts: Tensor, bags: Bags, size: int) -> list[int]:
    if bags.variable:
        return [size]
    if bags.pooling == NONE:
        return [bags.ids.numel(), size]
    return [(bags.offsets.numel() - 1) // max(starts.numel(), 1), size]

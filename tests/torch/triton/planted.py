"""Sums rows through a tile that is masked on both axes, which Ascend's adapter reads whole."""

import sys

import torch
import triton
import triton.language as tl

from tests.torch.triton import lowered


@triton.jit
def masked_gather(ids, table, out, count, width):
    down, across = tl.arange(0, 8), tl.arange(0, 64)
    rows = tl.load(ids + down, mask=down < count, other=0)
    is_inside = (down[:, None] < count) & (across[None, :] < width)
    tile = tl.load(table + rows[:, None] * width + across[None, :], mask=is_inside, other=0.0)
    tl.store(out + across, tl.sum(tile, 0), mask=across < width)


if __name__ == "__main__":
    width = int(sys.argv[1])
    types = {"ids": "*i32", "table": "*fp32", "out": "*fp32", "count": "i32", "width": "i32"}
    arguments = torch.tensor([0, 2]).int(), torch.ones(3, width), torch.zeros(width), 2, width
    lowered.call(lowered.built(masked_gather, types, {}), 1, arguments)
    print(arguments[2].unique().tolist())

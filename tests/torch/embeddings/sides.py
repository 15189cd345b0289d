"""Runs a program on torch's own code and on ours, however small its tables."""

import contextlib

import pytest
import torch
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

from sparsel._takeover import embeddings
from sparsel._takeover.embeddings import backward, buffers, steps


@contextlib.contextmanager
def taken_over():
    with (
        pytest.MonkeyPatch.context() as patch,
        torch.library._scoped_library("aten", "IMPL") as lib,
    ):
        patch.setattr(backward, "FEWEST_ELEMENTS", 0)
        patch.setattr(backward, "FEWEST_IDS_IN_A_BAG", 0)
        patch.setattr(steps, "FEWEST_ELEMENTS", 0)
        embeddings.register(lib)
        for replacement in embeddings.replacements():
            patch.setattr(*replacement)
        yield


def check_both(program, **tolerances):
    """Also that both draw the same random numbers, and that ours gives only plain tensors."""
    torch.manual_seed(0)
    expected = program(), torch.rand(1)
    torch.manual_seed(0)
    with taken_over():
        actual = program(), torch.rand(1)
    assert [type(each) for each in tree_leaves(actual)] == list(map(type, tree_leaves(expected)))
    assert_close(actual, expected, equal_nan=True, **tolerances)


def rows_known(table):
    known = buffers.known_rows(table.grad)
    return None if known is None else known.rows.tolist()

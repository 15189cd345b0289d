"""Strided, misaligned and expanded views of every argument of the jagged and table operators."""

import random

import pytest
import torch

from sparsel.fbgemm._serving import SUPPORT
from tests.torch.fbgemm.calls import Draw, assert_equal, map_tensors, on_device, outcome
from tests.torch.fbgemm.table_calls import ALL_CALLS, parameters, tensors_of, with_backward
from tests.torch.ops.cases import ids, misaligned, strided

pytestmark = pytest.mark.filterwarnings("ignore:sparsel applies")

# A copy of a table for each update would be no service, so such a view is refused.
TABLES = {"dev_weights", "weights", "momentum1", "momentum2", "momentum1_dev"}
REPAIRED = {"indices", "offsets", "warning", "address_lookups"}


def transposed(tensor):
    return tensor.transpose(0, -1).contiguous().transpose(0, -1)


def expanded(tensor):
    return tensor[:1].expand(tensor.shape)


def attempt(function, arguments):
    """The outcome or the error's text. A refused call must have changed nothing."""
    before = map_tensors(torch.clone, arguments)
    try:
        return outcome(function, arguments, place=lambda each: each)
    except (RuntimeError, ValueError) as error:
        refusal = str(error)
    assert_equal(*map_tensors(torch.Tensor.cpu, (arguments, before)))
    return refusal


def test_every_operator_has_calls():
    assert ALL_CALLS.keys() == SUPPORT.keys()


@pytest.mark.parametrize("name", ALL_CALLS)
@pytest.mark.parametrize("view", [strided, misaligned, transposed, expanded])
def test_a_view_is_read_as_its_copy(name, view):
    function = with_backward(name)
    for seed in range(2):
        arguments = ALL_CALLS[name](Draw(random.Random(seed)))
        for at, tensor, replaced in tensors_of(arguments):
            if tensor.dim() < (2 if view is transposed else 1):
                continue
            parameter = parameters(name)[at]
            if view is expanded and "momentum" in parameter and not tensor.is_floating_point():
                continue  # Tables would share their state, and race for it.
            given = view(on_device(tensor))
            expected = attempt(function, map_tensors(on_device, replaced(given.contiguous())))
            call = map_tensors(
                lambda each, given=given: each if each is given else on_device(each),
                replaced(given),
            )
            actual = attempt(function, call)
            if isinstance(actual, str) and "in place" in actual:
                is_table = parameter in TABLES and "split_embedding" in name
                assert is_table or (view is expanded and parameter in REPAIRED), actual
            elif isinstance(expected, str):
                assert actual == expected
            else:
                assert not isinstance(actual, str), actual
                assert_equal(actual, expected)


def test_a_strided_warning_is_written_in_place():
    counts = ids([7] * 4)
    torch.ops.fbgemm.bounds_check_indices(ids([5]), ids([9, 1]), ids([0, 2]), 1, counts[::2])
    assert counts.tolist() == [1, 7, 0, 7]

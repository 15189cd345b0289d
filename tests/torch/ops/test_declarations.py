"""What `@declare` makes of a function, and what an error carries."""

import pickle
from typing import NamedTuple

import pytest
import torch
from torch import Tensor

import sparsel.fbgemm  # noqa: F401
from sparsel import _native
from sparsel._ops import library, native
from sparsel._ops.errors import Refusal, reported_as
from sparsel._ops.graph import ops
from sparsel._ops.schemas import Signature, Size
from tests.torch.ops.cases import ids, tensor


class Pair(NamedTuple):
    left: Tensor
    right: Tensor | None


def example(pair: Pair, sizes: list[Size], rate: float | None) -> tuple[Tensor, list[Tensor]]:
    raise NotImplementedError


def test_the_schema_comes_from_the_annotations():
    assert Signature(example).schema("example", writes=["right"]) == (
        "example(Tensor left, Tensor(a!)? right, SymInt[] sizes, float? rate) -> (Tensor, Tensor[])"
    )


def test_a_function_gets_the_parameters_that_it_names():
    call = Signature(example).taking_arguments(lambda rate, pair: (rate, pair))
    assert call(1, 2, [3], 4.0) == (4.0, Pair(1, 2))


def test_the_cpu_has_every_kernel_that_it_uses():
    path = _native.library_path("sparsel_torch")
    kernels = library.KERNELS.values()
    lacking = {each.name for each in kernels if not native.has_kernel(path, each.name)}
    assert lacking == {"refresh_grouping", "extreme_mat_grad_by_column"}


@pytest.mark.parametrize(
    ("given", "kind", "problem"),
    [
        (ids([0, 7]), IndexError, "[1] is 7, outside [0, 2)"),
        (tensor([0.0]), ValueError, " must have dtype int64, but has float32"),
    ],
)
def test_an_error_carries_its_parts(given, kind, problem):
    with pytest.raises(kind) as raised:
        ops.ind2ptr(given, 2)
    assert type(raised.value) is kind
    assert raised.value.refusal == Refusal(kind, "ind", problem, "ind2ptr")
    assert str(pickle.loads(pickle.dumps(raised.value))) == f"ind2ptr: ind{problem}"

    with pytest.raises(kind) as raised:
        reported_as("pointers", ops.ind2ptr, ind="row")(given, 2)
    assert str(raised.value) == f"pointers: row{problem}"


def test_an_earlier_refusal_is_not_blamed_for_another_error():
    with pytest.raises(IndexError):
        torch.ops.sparsel.ind2ptr(ids([0, 7]), 2)
    with pytest.raises(RuntimeError, match="Expected a value of type 'int'"):
        ops.ind2ptr(ids([0]), "two")

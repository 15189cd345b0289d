"""torch_scatter's functions, which are the same operators as those of pyg_lib."""

import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torch_scatter as ts
from sparsel._ops.segments import scatter as core
from tests.torch.ops.cases import assert_same, ids, strided, tensor, whole_numbers

NAN, INF = math.nan, math.inf
FOLDS = {"sum": np.sum, "mean": np.mean, "mul": np.prod, "min": np.min, "max": np.max}


@pytest.fixture(autouse=True)
def _our_kernels_at_any_size(monkeypatch):
    monkeypatch.setattr(core, "_FEWEST_ELEMENTS", 0)


def oracle(src, index, dim, count, reduce):
    """(out, arg), one slice at a time. An id of -1 is in no segment."""
    values, index = (np.moveaxis(each.cpu().numpy(), dim, -1) for each in (src.double(), index))
    out = np.full((*values.shape[:-1], count), float(reduce == "mul"))
    arg = np.full(out.shape, values.shape[-1])
    for *where, slot in np.ndindex(out.shape):
        (members,) = np.nonzero(index[tuple(where)] == slot)
        if len(members) > 0:
            own = values[tuple(where)][members]
            out[(*where, slot)] = FOLDS[reduce](own)
            arg[(*where, slot)] = members[own.argmin() if reduce == "min" else own.argmax()]
    return (torch.from_numpy(np.moveaxis(each, -1, dim)) for each in (out, arg))


def check(result, src, index, dim, count, reduce):
    out, arg = oracle(src, index, dim, count, reduce)
    if reduce in ("min", "max"):
        result, found = result
        assert_same(found, arg)
    assert result.is_contiguous()
    torch.testing.assert_close(result.cpu(), out.to(src.dtype))


@settings(max_examples=60)
@given(
    shape=st.lists(st.integers(0, 5), min_size=1, max_size=4),
    reduce=st.sampled_from(list(FOLDS)),
    data=st.data(),
)
def test_any_dimension_and_any_broadcast(shape, reduce, data):
    dim = data.draw(st.integers(-len(shape), len(shape) - 1))
    index_shape = [data.draw(st.sampled_from([1, size])) for size in shape]
    index_shape = index_shape[: data.draw(st.integers(2, 4))]
    if len(index_shape) == 1 or data.draw(st.booleans()):
        index_shape = [shape[dim]]
    src, index = strided(whole_numbers(shape, torch.float32)), ids(torch.randint(3, index_shape))
    wide = ts.utils.broadcast(index, src, dim)
    given_index = wide if data.draw(st.booleans()) else index
    result = getattr(ts, f"scatter_{reduce}")(src, given_index, dim, dim_size=4)
    check(result, src, wide, dim, 4, reduce)


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize(
    "ptr", [[[0, 2, 2, 6]], [[1, 3, 3, 4]], [[0, 1, 5, 6], [2, 2, 3, 5]], [[3]]], ids=str
)
def test_pointers_and_sorted_ids(ptr, reduce):
    src, indptr = whole_numbers([2, 6, 3], torch.float32), ids(ptr)
    places, bounds = torch.arange(6).expand(len(ptr), 6).contiguous(), torch.tensor(ptr)
    index = torch.searchsorted(bounds, places, right=True) - 1
    count, wide = len(ptr[0]) - 1, index[..., None].expand(2, 6, 3)
    check(getattr(ts, f"segment_{reduce}_csr")(src, indptr), src, wide, 1, count, reduce)
    result = getattr(ts, f"segment_{reduce}_coo")(src, ids(index + 1), dim_size=6)
    check(result, src, wide + 1, 1, 6, reduce)


@pytest.mark.parametrize("width", [1, 3, 5, 40])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.int8])
@pytest.mark.parametrize("reduce", ["min", "max"])
def test_long_segments_keep_their_first_winner(width, dtype, reduce):
    src, index = whole_numbers([2500, width], dtype), ids(torch.randint(1, 3, [2500]))
    result = getattr(ts, f"scatter_{reduce}")(src, index, 0)
    check(result, src, index[:, None].expand_as(src), 0, 3, reduce)


def test_gathers():
    src = tensor([[1.0, 2, 3], [4, 5, 6]])
    assert ts.gather_coo(src, ids([[0, 0, 2], [1, 2, 2]])).tolist() == [[1, 1, 3], [5, 6, 6]]
    assert ts.gather_csr(src, ids([1, 3, 4])).tolist() == [[0] * 3, [1, 2, 3], [1, 2, 3], [4, 5, 6]]
    out = src.new_full([2, 4], 9)
    ts.gather_csr(src, ids([[0, 1, 1, 3], [2, 3, 4, 4]]), out)
    assert out.tolist() == [[1, 3, 3, 9], [9, 9, 4, 5]]


def test_out_takes_part():
    src, index = tensor([1.0, 3, 5]), ids([0, 0, 1])
    expected = {
        "sum": [7, 9, 2],
        "mean": [3.5, 9, 2],
        "mul": [9, 20, 2],
        "max": [3, 5, 2],
        "min": [1, 4, 2],
    }
    for reduce, values in expected.items():
        out = tensor([3.0, 4, 2])
        assert ts.scatter(src, index, 0, out, reduce=reduce).tolist() == out.tolist() == values
    assert ts.scatter_max(src, index, 0, tensor([3.0, 4, 2]))[1].tolist() == [3, 2, 3]
    assert ts.segment_coo(src, index + 1, tensor([3.0, 4, 2])).tolist() == [3, 8, 7]
    assert ts.segment_csr(src, ids([0, 2, 3, 3]), tensor([3.0, 4, 2])).tolist() == [4, 5, 0]


def test_what_the_original_accepts():
    src, index = tensor([[1.0], [3]]), ids([0, 0])
    assert ts.scatter_mean(src, index, 0, tensor([[2.0, 9]])).tolist() == [[3, 9]]
    assert ts.scatter_mean(src[:0], tensor([]), 0, dim_size=1).tolist() == [[0]]
    assert ts.scatter_std(src.long(), index, 0).item() == pytest.approx(2**0.5)
    assert ts.scatter_log_softmax(src - INF, index, 0).tolist() == [[-INF]] * 2


def test_integer_means_round_as_the_originals_do():
    src, index = tensor([-128, -127], torch.int8), ids([0, 0])
    assert ts.scatter_mean(src, index).tolist() == [-128]
    assert ts.segment_coo(src, index, reduce="mean").tolist() == [-127]


def test_special_values():
    index = ids([0, 0, 1, 1, 2, 2])
    logs = ts.scatter_logsumexp(tensor([-INF, -INF, INF, 1, NAN, 2]), index, dim_size=4)
    assert_same(logs, torch.tensor([-INF, INF, NAN, 0]))
    for width in (1, 8):
        src = tensor([-INF, -INF, 1, NAN, NAN, 2])[:, None].repeat(1, width)
        out, arg = ts.scatter_max(src, index, 0)
        assert_same(out[:, 0], torch.tensor([-INF, NAN, NAN]))
        assert arg[:, 0].tolist() == [0, 3, 4]
    out, arg = ts.scatter_max(tensor([-128], torch.int8), ids([0]))
    assert (out.tolist(), arg.tolist()) == ([-128], [0])


def test_half_types_are_summed_in_float32():
    threes, index = tensor(torch.full([1000, 16], 3.0), torch.bfloat16), ids([0] * 1000)
    assert ts.scatter_mean(threes, index, 0).unique().tolist() == [3]
    assert ts.scatter_softmax(threes, index, 0)[0, 0].item() == pytest.approx(1e-3, rel=0.01)


def gradient(function, values):
    x = tensor(values).requires_grad_()
    return torch.autograd.grad(function(x).sum(), x)[0].tolist()


def test_gradients_that_the_originals_lose():
    assert gradient(lambda x: ts.scatter_mul(x, ids([0, 0, 0])), [0.0, 2, 3]) == [6, 0, 0]
    assert gradient(lambda x: ts.scatter_std(x, ids([0, 0])), [2.0, 2]) == [0, 0]
    values = [1.0, 3, 5, 7]
    assert gradient(lambda x: ts.segment_csr(x, ids([0, 2, 3]), reduce="mean"), values) == [
        0.5,
        0.5,
        1,
        0,
    ]
    assert gradient(lambda x: ts.segment_csr(x, ids([1, 3])), values) == [0, 1, 1, 0]
    assert gradient(lambda x: ts.scatter_max(x, ids([0, 0, 0]))[0], [1.0, 2, 2]) == [0, 1, 0]


@pytest.mark.parametrize(
    "name",
    [
        *(f"scatter_{name}" for name in ("sum", "mean", "max", "softmax", "log_softmax", "std")),
        *("scatter_logsumexp", "segment_min_csr", "segment_mean_csr", "gather_coo"),
    ],
)
def test_first_and_second_derivatives(name):
    index = ids([0, 2, 2, 5]) if "csr" in name else ids([2, 0, 2, 2, 0])

    def function(x):
        out = getattr(ts, name)(x, index, *[0] * name.startswith("scatter"))
        return (out if isinstance(out, torch.Tensor) else out[0]) ** 2

    x = tensor(torch.randn(5, 2, dtype=torch.float64)).requires_grad_()
    assert torch.autograd.gradcheck(function, x, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, x, fast_mode=True)


@pytest.mark.parametrize(("width", "entries"), [(1, 9000), (4, 50), (8, 50), (67, 400)])
def test_composites_against_torch(width, entries):
    src, index = 5 * torch.randn(entries, width), (torch.arange(entries) % 7).clamp(max=2)
    given = tensor(src), ids(index), 0
    found = [each(*given).cpu() for each in (ts.scatter_softmax, ts.scatter_log_softmax)]
    statistics = [each(*given).cpu() for each in (ts.scatter_logsumexp, ts.scatter_std)]
    for slot in range(3):
        own = src[index == slot].double()
        actual = [*(each[index == slot] for each in found), *(each[slot] for each in statistics)]
        expected = [own.softmax(0), own.log_softmax(0), own.logsumexp(0), own.std(0)]
        torch.testing.assert_close(actual, expected, check_dtype=False, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(("reduce", "bad"), list(itertools.product(FOLDS, [-1, 2])))
def test_a_bad_id_is_named_and_changes_nothing(reduce, bad):
    src, out = tensor([[1.0, 2], [3, 4]]), tensor([[5.0, 5], [5, 5]])
    with pytest.raises(
        IndexError, match=rf"scatter_{reduce}: index\[1\] is {bad}, outside \[0, 2\)"
    ):
        ts.scatter(src, ids([0, bad]), 0, out, reduce=reduce)
    with pytest.raises(IndexError, match=rf"index holds {bad}, outside \[0, 2\)"):
        ts.scatter(src, ids([[0, bad], [1, 1]]), 1, out, reduce=reduce)
    assert out.flatten().tolist() == [5] * 4


@pytest.mark.parametrize("ptr", [[0, 5], [-1, 2], [0, 2, 1, 2], [2, 1]], ids=str)
def test_bad_pointers(ptr):
    with pytest.raises(ValueError, match=r"segment_sum_csr: indptr must"):
        ts.segment_csr(tensor([1.0, 2]), ids(ptr))


def test_other_errors():
    src = tensor([1.0, 2, 3])
    with pytest.raises(ValueError, match=r"index of shape \[2\] does not suit \[3\]"):
        ts.scatter_max(src, ids([0, 1]))
    with pytest.raises(ValueError, match="index must have dtype int32 or int64"):
        ts.scatter_sum(src, src)
    with pytest.raises(IndexError, match="dim is 1"):
        ts.scatter_min(src, ids([0, 1, 1]), 1)
    with pytest.raises(ValueError, match=r"out must be torch\.float32"):
        ts.scatter_mul(src, ids([0, 1, 1]), 0, ids([0, 0]))
    with pytest.raises(IndexError, match=r"scatter_softmax: index\[2\] is 4"):
        ts.scatter_softmax(src, ids([0, 1, 4]), dim_size=2)

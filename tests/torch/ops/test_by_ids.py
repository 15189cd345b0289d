import pytest
import torch

from sparsel._ops.graph import ops
from sparsel._ops.reduce import reduce_code
from sparsel._ops.segments import by_ids, cache
from sparsel._ops.segments.by_ids import segment_reduce_kernel
from tests.torch.ops.cases import ids, tensor

REDUCTIONS = {"sum": "sum", "mean": "mean", "min": "amin", "max": "amax", "mul": "prod"}


def expected(index, value, count, reduce):
    start = value.new_full([count, *value.shape[1:]], float(reduce == "mul"))
    index = index.view(-1, *[1] * (value.dim() - 1)).expand_as(value)
    return start.scatter_reduce(0, index, value, REDUCTIONS[reduce], include_self=False)


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("width", [0, 1, 5, 16, 33, 67])
@pytest.mark.parametrize(("entries", "count"), [(0, 2), (40, 25), (2500, 2)])
def test_the_kernel_and_the_function_against_torch(entries, count, width, reduce):
    index, value = torch.randint(count, [entries]), 1 + torch.randn(entries, width) / 100
    right = expected(index, value.double(), count, reduce).float()
    for given in (tensor(index), tensor(index.int())):
        direct = segment_reduce_kernel(given, tensor(value), count, reduce_code(reduce))
        torch.testing.assert_close(direct.cpu(), right, rtol=1e-4, atol=0)
        cached = ops.reduce_by_ids(given, tensor(value), count, reduce)
        torch.testing.assert_close(cached.cpu(), right, rtol=1e-4, atol=0)


@pytest.mark.parametrize("dtype", [torch.int64, torch.int8, torch.bfloat16, torch.float64])
def test_products_keep_their_dtype(dtype):
    value = tensor(torch.tensor([-3, 5, 2, -6], dtype=dtype))
    out = ops.reduce_by_ids(ids([2, 0, 2, 2]), value, 3, "mul")
    assert (out.dtype, out.tolist()) == (dtype, [5, 1, 36])


@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize("shape", [(), (2, 3), (40,)])
def test_gradients(reduce, shape):
    index, value = torch.tensor([3, 0, 3, 3, 1]), torch.randn(5, *shape, requires_grad=True)
    grad, ours = torch.randn(4, *shape), tensor(value.detach()).requires_grad_()
    ops.reduce_by_ids(tensor(index), ours, 4, reduce).backward(tensor(grad))
    expected(index, value, 4, reduce).backward(grad)
    torch.testing.assert_close(ours.grad.cpu(), value.grad)


def test_a_grouping_is_kept_beside_the_transposed_pattern_until_the_ids_change():
    rowptr, index, value = ids([0, 3]), ids([1, 0, 1]), tensor([1.0, 2.0, 3.0])
    grouping, pattern = cache.grouped_ids(index, 2), cache.transposed_pattern(rowptr, index, 2)
    assert cache.grouped_ids(index, 2) is grouping
    assert cache.transposed_pattern(rowptr, index, 2) is pattern
    assert ops.reduce_by_ids(index, value, 2, "max").tolist() == [2, 3]
    index.copy_(ids([1, 0, 0]))
    assert ops.reduce_by_ids(index, value, 2, "max").tolist() == [3, 1]


@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_bad_ids_are_refused(reduce):
    value = tensor([1.0, 2.0])
    with pytest.raises(IndexError, match=r"ids\[1\] is -1, outside \[0, 2\)"):
        ops.reduce_by_ids(ids([0, -1]), value, 2, reduce)
    with pytest.raises(ValueError, match="an id for each value"):
        ops.reduce_by_ids(ids([0]), value, 2, reduce)


@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_scripts_and_compiled_graphs_agree(reduce):
    def function(index: torch.Tensor, value: torch.Tensor, reduce: str):
        return ops.reduce_by_ids(index, value, 3, reduce)

    arguments = ids([2, 0, 2]), tensor([[1.0], [2.0], [4.0]]), reduce
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    assert compiled(*arguments).tolist() == function(*arguments).tolist()
    value = arguments[1].clone().requires_grad_()
    compiled(arguments[0], value, reduce).sum().backward()
    assert value.grad.flatten().tolist() == ([1, 1, 1] if reduce == "sum" else [0, 1, 1])
    if arguments[0].is_cpu:
        assert torch.jit.script(function)(*arguments).tolist() == function(*arguments).tolist()


@pytest.mark.parametrize("reduce", ["max", "mul"])
def test_a_later_call_on_refilled_ids_leaves_an_earlier_gradient_alone(reduce):
    index, value = ids([0, 0, 1, 1]), tensor([2.0, 3.0, 5.0, 7.0]).requires_grad_()
    out = by_ids.reduce_by_ids(index, value, 2, reduce)
    index.data.copy_(ids([1, 0, 0, 1]))
    later = by_ids.reduce_by_ids(index, value, 2, reduce)
    assert later.tolist() == {"max": [5, 7], "mul": [15, 14]}[reduce]
    out.sum().backward()
    assert value.grad.tolist() == {"max": [0, 1, 0, 1], "mul": [3, 2, 7, 5]}[reduce]

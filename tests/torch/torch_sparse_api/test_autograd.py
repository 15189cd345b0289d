"""First and second derivatives against finite differences, and torch's other modes."""

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.utils.data import DataLoader

import torch_sparse as ts
from tests.torch.torch_sparse_api.matrices import dense, example, ids, whole_numbers
from torch_sparse import SparseTensor

# Unsorted, with the place (0, 0) twice and row 1 empty.
INDEX = torch.tensor([[2, 0, 2, 0, 0, 2], [3, 2, 0, 0, 0, 1]])

FUNCTIONS = {
    **{r: lambda a, x, r=r: a.matmul(x, r) for r in ("sum", "mean", "min", "max")},
    **{f"coalesce {r}": lambda a, x, r=r: a.coalesce(r) for r in ("mean", "max", "mul")},
    "batch": lambda a, x: a @ torch.stack([x, x * x]),
    "sparse product": lambda a, x: a @ SparseTensor.from_dense(x),
    "transpose": lambda a, x: a.t().fill_cache_().t() @ x,
    "selection": lambda a, x: a[ids(2, 0, 2), ids(0, 3, 0)][1:, :2],
    "entries": lambda a, x: a.index_select_nnz(ids(4, 1, 1), "csc"),
    "diagonal": lambda a, x: a.set_diag(x[:3, 0], 1).remove_diag(-1),
    "dense": lambda a, x: a.to_dense() + a.get_diag()[:, None],
    "scaling": lambda a, x: (a * x[:3, :1] + x[:, :1].t()) / 2,
    "sparse arithmetic": lambda a, x: (a - a.t()) * a.to_symmetric(),
    "reductions": lambda a, x: torch.cat([a.sum(0), a.max(0), a.mean(1), a.min(1)]),
    "cat": lambda a, x: ts.cat([a, a * 2], 1),
    "vast product": lambda a, x: a.sparse_resize((2**40, 4)) @ a.t(),
    "pair product": lambda a, x: ts.spmm(INDEX, a.storage.value(), 3, 4, x),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_derivatives(name):
    def function(value, x):
        out = FUNCTIONS[name](SparseTensor.from_edge_index(INDEX, value), x)
        return (out.storage.value() if isinstance(out, SparseTensor) else out).square()

    generator = torch.Generator().manual_seed(0)
    inputs = [
        torch.randn(shape, generator=generator, dtype=torch.float64, requires_grad=True)
        for shape in [(6,), (4, 2)]
    ]
    assert gradcheck(function, inputs)
    assert gradgradcheck(function, inputs, fast_mode=True)


def test_values_changed_behind_autograd_reach_the_next_step():
    a, x = example(), whole_numbers(4, 2).requires_grad_()
    for _ in range(3):
        (gradient,) = torch.autograd.grad((a @ x).sum(), x)
        torch.testing.assert_close(gradient, dense(a).t() @ torch.ones(3, 2).double())
        a.storage.value().numpy()[:] *= 2


def test_training_after_inference_mode():
    def forward(a, x):
        return (a * x[:3, :1]).matmul(x).sum() + a.max(0).sum() + (a.t() @ x[:3]).sum()

    x = whole_numbers(4, 2).requires_grad_()
    a, fresh = example().requires_grad_(), example().requires_grad_()
    with torch.inference_mode():
        torch.testing.assert_close(forward(a.fill_cache_(), x), forward(example(), x))
    gradients = [torch.autograd.grad(forward(b, x), [x, b.storage.value()]) for b in (a, fresh)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_autocast_leaves_the_dense_dtype_in_charge(dtype):
    a = example(torch.float32).requires_grad_()
    x = whole_numbers(4, 2).to(dtype).requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        out = a @ x
        assert (a @ a.t()).dtype() == a.sum(1).dtype == torch.float32
    torch.testing.assert_close(out, (dense(a) @ x.double()).to(dtype))
    out.sum().backward()
    assert (x.grad.dtype, a.storage.value().grad.dtype) == (dtype, torch.float32)


def test_forked_loader_workers():
    generator = torch.Generator().manual_seed(0)
    index = torch.randint(500, (2, 100_000), generator=generator)
    a, x = SparseTensor.from_edge_index(index), whole_numbers(500, 8)
    a @ x  # The parent's threads are running before it forks.

    def collate(rows):
        part = a[rows].coalesce()
        return part, part @ x

    options = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 60}
    batches = list(DataLoader(range(500), 250, collate_fn=collate, **options))
    assert ts.cat([part for part, _ in batches], 0) == a.coalesce()
    torch.testing.assert_close(torch.cat([out for _, out in batches]), a.coalesce() @ x)


def test_the_gradient_of_a_hub_keeps_its_digits():
    entries, n = 300_000, 40_000
    col, value = torch.zeros(entries, dtype=torch.int64), torch.full([entries], 0.1)
    value.requires_grad_()
    a = SparseTensor(torch.arange(entries), None, col, value, (entries, n))
    x = torch.ones(n, 4, requires_grad=True)
    (a @ x).sum().backward()
    assert x.grad[0].tolist() == pytest.approx([30_000] * 4, rel=5e-5)

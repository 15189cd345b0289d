"""torch.sparse.mm gives what it gave before the takeover, errors included."""

import contextlib
import re

import pytest
import torch
from torch.testing import assert_close

from sparsel._takeover import sparse_mm
from tests.torch.takeover.operators import operators_called, served_by

REDUCTIONS = [(), ("sum",), ("mean",), ("amin",), ("amax",), ("min",), ("max",)]


@contextlib.contextmanager
def registered():
    with torch.library._scoped_library("aten", "IMPL") as library, operators_called() as names:
        sparse_mm.register(library)
        yield names


@contextlib.contextmanager
def taken_over(by_sparsel=True):
    with registered() as names:
        yield
    assert served_by(names) == {"sparsel"} if by_sparsel else "sparsel" not in served_by(names)


def operands(m=9, n=7, k=5, density=0.4, dtype=torch.float64, index_dtype=torch.int64):
    """Small integers: every float type multiplies them exactly, and min and max meet ties."""
    generator = torch.Generator().manual_seed(0)
    full = torch.randint(1, 4, (m, n), generator=generator) * torch.tensor(-1) ** torch.arange(n)
    full *= torch.rand(m, n, generator=generator) < density
    full[2:3] = 0
    csr = full.to(dtype).to_sparse_csr()
    indices = csr.crow_indices().to(index_dtype), csr.col_indices().to(index_dtype)
    sparse = torch.sparse_csr_tensor(*indices, csr.values(), (m, n))
    return sparse, torch.randint(-3, 4, (n, k), generator=generator).to(dtype)


def product_and_gradients(sparse, dense, *reduce):
    sparse, dense = sparse.detach().requires_grad_(), dense.detach().requires_grad_()
    out = torch.sparse.mm(sparse, dense, *reduce)
    out.backward((torch.arange(out.numel()) % 3).view_as(out).to(out.dtype))
    grad = sparse.grad
    return out, dense.grad, grad.crow_indices().long(), grad.col_indices().long(), grad.values()


def check(function, *arguments):
    expected = function(*arguments)
    with taken_over():
        actual = function(*arguments)
    assert_close(actual, expected, equal_nan=True)


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("index_dtype", [torch.int32, torch.int64])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_product_and_both_gradients(reduce, index_dtype, dtype):
    check(product_and_gradients, *operands(dtype=dtype, index_dtype=index_dtype), *reduce)


@pytest.mark.parametrize("reduce", ["sum", "amax"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_types(reduce, dtype):
    check(product_and_gradients, *operands(dtype=dtype), reduce)


@pytest.mark.parametrize("reduce", [(), ("mean",), ("amax",)])
@pytest.mark.parametrize("shape", [{"m": 0}, {"n": 0}, {"k": 0}, {"k": 1}, {"density": 0}])
def test_empty_and_thin_operands(reduce, shape):
    check(torch.sparse.mm, *operands(**shape), *reduce)


@pytest.mark.parametrize("reduce", REDUCTIONS[:5])
def test_unsorted_and_repeated_columns(reduce):
    sparse = torch.sparse_csr_tensor([0, 2, 2, 5], [2, 0, 1, 1, 0], [1.0, 2, 3, 4, 5], (3, 3))
    check(product_and_gradients, sparse, torch.arange(6.0).view(3, 2), *reduce)


@pytest.mark.parametrize("reduce", REDUCTIONS[:5])
def test_special_values(reduce):
    sparse, dense = operands()
    dense[:, 0], dense[1, 1], dense[3, 2] = -torch.inf, torch.nan, torch.inf
    check(torch.sparse.mm, sparse, dense, *reduce)


@pytest.mark.parametrize("reduce", [(), ("sum",)])
def test_strided_operand(reduce):
    sparse, dense = operands()
    check(product_and_gradients, sparse, dense.t().contiguous().t(), *reduce)


@pytest.mark.parametrize("reduce", [(), ("mean",)])
def test_gradient_reaches_the_values_that_built_the_matrix(reduce):
    def gradient(sparse, dense):
        values = sparse.values().clone().requires_grad_()
        built = torch.sparse_csr_tensor(sparse.crow_indices(), sparse.col_indices(), values, (9, 7))
        loss = torch.sparse.mm(built, dense, *reduce) * torch.sparse.mm(built, dense + 1, *reduce)
        return torch.autograd.grad(loss.sum(), values)

    check(gradient, *operands())


def test_second_derivative():
    def second_derivative(sparse, dense):
        dense = dense.clone().requires_grad_()
        loss = torch.sparse.mm(sparse, dense).pow(3).sum()
        (first,) = torch.autograd.grad(loss, dense, create_graph=True)
        return torch.autograd.grad(first.sum(), dense)

    check(second_derivative, *operands())


def test_changes_to_the_matrix_between_steps_are_seen():
    def two_steps(sparse, dense):
        sparse = sparse.clone()
        first = product_and_gradients(sparse, dense, "sum")[:2]
        sparse.values().numpy()[:] *= 2
        sparse.col_indices().numpy()[:] = 6 - sparse.col_indices().numpy()
        return first, product_and_gradients(sparse, dense, "sum")[:2]

    check(two_steps, *operands())


PRODUCTS = {
    "sparse.mm": torch.sparse.mm,
    "spmm": torch.spmm,
    "@": lambda a, x: a @ x,
    "addmm": lambda a, x: torch.addmm(x[0], a, x),
    "sparse.addmm": lambda a, x: torch.sparse.addmm(torch.ones(9, 5).to(x), a, x),
}
LAYOUTS = {
    "coo": torch.Tensor.to_sparse_coo,
    "csr": lambda a: a,
    "csc": torch.Tensor.to_sparse_csc,
    "uncoalesced": lambda a: (
        lambda c: torch.sparse_coo_tensor(
            c.indices().flip(1).repeat(1, 2), c.values().repeat(2), c.shape
        )
    )(a.to_sparse_coo()),
}


@pytest.mark.parametrize("product", PRODUCTS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("learns_matrix", [False, True])
def test_any_layout_and_spelling(product, layout, learns_matrix, monkeypatch):
    def twice(sparse, dense):
        leaves = [dense.clone().requires_grad_(), LAYOUTS[layout](sparse).detach()]
        out = PRODUCTS[product](leaves[1].requires_grad_(learns_matrix), leaves[0])
        if learns_matrix:
            return out, torch.autograd.grad(out.square().sum(), leaves)
        (first,) = torch.autograd.grad(out.pow(3).sum(), leaves[0], create_graph=True)
        return out, first, torch.autograd.grad(first.sum(), leaves[0])

    monkeypatch.setattr(sparse_mm, "FEWEST_ELEMENTS", 1)
    try:
        expected = twice(*operands())
    except RuntimeError as error:
        with registered(), pytest.raises(type(error)):
            twice(*operands())
    else:
        with registered() as names:
            assert_close(twice(*operands()), expected)
        assert "sparsel" in served_by(names)


def test_a_coo_matrix_that_is_rewritten_is_read_again(monkeypatch):
    def two_steps(sparse, dense):
        sparse = sparse.to_sparse_coo().clone()
        first = sparse @ dense
        sparse._indices().numpy()[1] = 6 - sparse._indices().numpy()[1]
        return first, sparse @ dense

    monkeypatch.setattr(sparse_mm, "FEWEST_ELEMENTS", 1)
    check(two_steps, *operands())


def mean_product(sparse: torch.Tensor, dense: torch.Tensor) -> torch.Tensor:
    return torch.sparse.mm(sparse, dense, "mean").relu()


@pytest.mark.filterwarnings("ignore:There is a performance drop")  # torch has no vmap rule.
@pytest.mark.parametrize(
    "wrap",
    [
        torch.inference_mode(),
        torch.no_grad(),
        torch.autocast("cpu"),
        lambda function: torch.jit.script(function),
        lambda function: torch.compile(function, backend="aot_eager"),
        lambda function: lambda a, x: torch.vmap(function, (None, 0))(a, torch.stack([x, -x])),
    ],
    ids=["inference_mode", "no_grad", "autocast", "torchscript", "compile", "vmap"],
)
def test_execution_modes(wrap):
    check(lambda *arguments: wrap(mean_product)(*arguments), *operands(dtype=torch.float32))


def test_torchscript_traces_stay_free_of_sparsel():
    with taken_over():
        graph = str(torch.jit.trace(mean_product, operands(), check_trace=False).graph)
    assert "aten::_sparse_mm" in graph
    assert "sparsel::" not in graph


class Subclass(torch.Tensor):
    pass


A, X = operands(dtype=torch.float32)
UNCOVERED = {
    "coo": lambda: torch.sparse.mm(A.to_sparse_coo(), X),
    "coo in inference mode": torch.inference_mode()(lambda: torch.sparse.mm(A.to_sparse_coo(), X)),
    "coo with a reduction": lambda: torch.sparse.mm(A.to_sparse_coo(), X, "sum"),
    "csc": lambda: torch.sparse.mm(A.to_sparse_csc(), X),
    "dense": lambda: torch.sparse.mm(A.to_dense(), X),
    "sparse times sparse": lambda: torch.sparse.mm(A, X.to_sparse_csr()),
    "complex": lambda: torch.sparse.mm(A.to(torch.complex64), X * 1j),
    "integers": lambda: torch.sparse.mm(A.long(), X.long(), "sum"),
    "half without a reduction": lambda: torch.sparse.mm(A.half(), X.half()),
    "autocast without a reduction": torch.autocast("cpu")(lambda: torch.sparse.mm(A, X)),
    "mixed dtypes": lambda: torch.sparse.mm(A, X.double(), "sum"),
    "wrong height": lambda: torch.sparse.mm(A, torch.ones(8, 2)),
    "vector": lambda: torch.sparse.mm(A, X[:, 0]),
    "batch": lambda: torch.sparse.mm(A, X.expand(7, 7, 5)),
    "product": lambda: torch.sparse.mm(A, X, "prod"),
    "add": lambda: torch.sparse.mm(A, X, "add"),
    "subclass": lambda: torch.sparse.mm(A, X.as_subclass(Subclass)),
}


@pytest.mark.parametrize("call", UNCOVERED.values(), ids=UNCOVERED)
def test_everything_else_is_left_to_torch(call):
    try:
        expected = call()
    except RuntimeError as error:
        first_line = re.escape(str(error).splitlines()[0])
        with taken_over(by_sparsel=False), pytest.raises(type(error), match=first_line):
            call()
    else:
        with taken_over(by_sparsel=False):
            assert_close(call(), expected)


def test_gradients_survive_the_way_back_to_torch():
    def gradients():
        sparse, dense = A.to_sparse_coo().requires_grad_(), X.clone().requires_grad_()
        return torch.autograd.grad(torch.sparse.mm(sparse, dense).sum(), (sparse, dense))

    expected = gradients()
    with taken_over(by_sparsel=False):
        assert_close(gradients(), expected)


def test_column_past_the_width_is_an_error():
    sparse = torch.sparse_csr_tensor([0, 1], [7], [1.0], (1, 7), check_invariants=False)
    with taken_over(), pytest.raises(IndexError, match="7"):
        torch.sparse.mm(sparse, X)

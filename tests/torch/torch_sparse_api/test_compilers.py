"""TorchScript and torch.compile give what eager code gives, which the other files check."""

import io

import pytest
import torch
from torch import Tensor

import torch_sparse as ts
from tests.torch.torch_sparse_api.matrices import dense, example, from_entries, ids, whole_numbers
from tests.torch.torch_sparse_api.programs import PROGRAMS, normalisation
from torch_sparse import SparseTensor

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit")


def compiled(function, backend="aot_eager", **options):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend=backend, **options)


class Layer(torch.nn.Module):
    def forward(self, adjacency: Tensor | SparseTensor, x: Tensor) -> Tensor:
        if isinstance(adjacency, SparseTensor):
            return ts.matmul(adjacency, x) + adjacency.to_torch_sparse_csr_tensor() @ x
        return 2 * adjacency @ x


@pytest.mark.parametrize("program", PROGRAMS)
def test_script(program, capfd):
    x = whole_numbers(4, 2)
    scripted = torch.jit.script(program)
    for _ in range(3):  # The executor optimises after it has profiled.
        torch.testing.assert_close(scripted(example(), x), program(example(), x))
    assert capfd.readouterr().err == ""


def product(a: SparseTensor, x: Tensor) -> Tensor:
    return ts.matmul(ts.fill_diag(a, 0.0), x)


def test_a_script_takes_either_kind_of_matrix():
    layer, a, x = torch.jit.script(Layer()), example(), whole_numbers(4, 2)
    for adjacency in (a, dense(a)):
        torch.testing.assert_close(layer(adjacency, x), 2 * dense(a) @ x)


def test_a_script_can_be_saved():
    file = io.BytesIO()
    torch.jit.save(torch.jit.script(product), file)
    file.seek(0)
    a, x = example(), whole_numbers(4, 2)
    torch.testing.assert_close(torch.jit.load(file)(a, x), dense(a).fill_diagonal_(0) @ x)


def test_a_script_returns_a_full_matrix_and_reports_errors():
    narrow = torch.jit.script(ts.narrow)
    assert narrow(example(), 0, 1, 2).t() == example()[1:].t()
    with pytest.raises(torch.jit.Error, match="got 2 and 5"):
        narrow(example(), 0, 2, 5)


@pytest.mark.parametrize("program", PROGRAMS)
def test_compile(program):
    x = whole_numbers(4, 2)
    torch.testing.assert_close(compiled(program, "eager")(example(), x), program(example(), x))


@pytest.mark.parametrize(
    "compiler", [lambda f: torch.jit.script(f), compiled], ids=["script", "compile"]
)
def test_gradients(compiler):
    def gradients(program):
        a, x = example().requires_grad_(), whole_numbers(4, 2).requires_grad_()
        return torch.autograd.grad(program(a, x)[0].square().sum(), [a.storage.value(), x])

    torch.testing.assert_close(gradients(compiler(normalisation)), gradients(normalisation))


def test_compiled_methods_and_operators_on_changing_sizes():
    def program(a, x):
        b = (a.to(torch.float32) * 2 - a.float()).t()[1:, :]
        return b, b[torch.tensor([0])].matmul(a @ x, "max")

    function = compiled(program, dynamic=True)
    for a in (example(), from_entries([(4, 1, 2), (0, 5, 3), (1, 1, 1)], (5, 6))):
        x = whole_numbers(a.size(1), 2)
        (matrix, out), (expected_matrix, expected) = function(a.clone(), x), program(a, x)
        assert matrix == expected_matrix
        torch.testing.assert_close(out, expected)


def test_compiled_slices_of_an_inferred_size():
    function = compiled(lambda row: SparseTensor(row, None, row).set_value(row)[1:].sum(1))
    assert function(ids(2, 0, 1)).tolist() == [0, 1]


@pytest.mark.parametrize("sizes", [None, (2, 2)])
def test_compiled_code_still_checks_ids(sizes):
    function = compiled(lambda col: SparseTensor(ids(0), None, col, None, sizes, True).to_dense())
    assert function(ids(1))[0].tolist() == [0, 1]
    with pytest.raises(RuntimeError, match="assertion failed"):
        function(ids(-1))


def test_other_operators_on_dense_operands_fall_back_to_eager():
    def scale(a, x):
        a *= x
        return x * a

    a, x = example(), whole_numbers(3, 1)
    torch.compiler.reset()
    assert torch.compile(scale, backend="eager")(a, x) == example() * x * x
    assert a == example() * x
    assert not torch.overrides.is_tensor_like(a)

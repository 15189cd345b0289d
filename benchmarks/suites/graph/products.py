"""Sparse times dense, as sparsel and each peer best computes it. Several suites share these."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from benchmarks.harness.cases import Case, Contender, Group, Work, both_sides
from benchmarks.inputs import operands
from benchmarks.inputs.graphs import Graph
from benchmarks.inputs.operands import INDEX_TYPES, Csr

TORCH_MM = "torch.sparse.mm"
EMBEDDING_BAG = "embedding_bag"
SCIPY = "SciPy"

_TORCH_REDUCTIONS = {"sum": "sum", "mean": "mean", "min": "amin", "max": "amax"}


@dataclass(frozen=True)
class Product:
    graph: Graph
    width: int
    reduce: str = "sum"
    dtype: str = "float32"
    has_value: bool = True
    gradients: bool = False  # of the values and of the dense operand

    def case(self, group: Group, operation: str) -> Case:
        peers = self._peers()
        ours, original = both_sides(partial(_sparse_tensor, self))
        references: tuple[Contender, ...] = (original, peers[0])
        if self.dtype != "float32":
            references = (Contender(TORCH_MM, partial(_widened, self), "in float32"),)
        compared = {peer for comparison in group.comparisons for peer in comparison.peers}
        return Case(
            group,
            operation,
            self.graph.name,
            (ours, *(c for c in (original, *peers) if c.peer in compared)),
            references,
            variant=f"width {self.width}",
            tolerance=operands.tolerance(self.dtype),
        )

    def operands(self, index: str = "int64") -> tuple[Csr, Tensor]:
        a = operands.matrix(self.graph).cast(self.dtype, index)
        x = operands.cast(operands.features(self.graph.columns, self.width), self.dtype)
        if not self.has_value:
            a = a._replace(value=torch.ones_like(a.value))
        return a, x

    def _peers(self) -> list[Contender]:
        # Of the peers' gradients, only those of `reduce=` cover all reductions and stay sparse.
        is_sum = self.reduce in ("sum", "mean") and not self.gradients
        forms = [(TORCH_MM, "reduce=, ", _torch_reduce)]
        if is_sum or (self.reduce == "max" and not self.has_value):
            forms.append((EMBEDDING_BAG, "", _embedding_bag))
        if is_sum and self.dtype == "float32":
            forms += [(TORCH_MM, "plain, ", _torch_plain), (SCIPY, "", _scipy)]
        return [
            Contender(peer, partial(prepare, self, index), form + index)
            for peer, form, prepare in forms
            for index in INDEX_TYPES
        ]


def _with_gradients(product: Product, multiply: Any, *leaves: Tensor) -> Work:
    incoming = operands.features(product.graph.rows, product.width, seed=2)

    def call() -> tuple[Tensor, ...]:
        out = multiply()
        return out, *torch.autograd.grad(out, leaves, incoming)

    return Work(
        call, comparable=lambda parts: [p.values() if p.is_sparse_csr else p for p in parts]
    )


def _sparse_tensor(product: Product) -> Work:
    csr, x = product.operands()
    if not product.gradients:
        return Work(partial(csr.to_sparse_tensor(product.has_value).matmul, x, product.reduce))
    value, x = csr.value.detach().requires_grad_(), x.detach().requires_grad_()
    # With columns of its own, the matrix inherits no transposed pattern from an earlier case.
    a = csr._replace(col=csr.col.clone(), value=value).to_sparse_tensor()
    return _with_gradients(product, partial(a.matmul, x, product.reduce), value, x)


def _torch_reduce(product: Product, index: str) -> Work:
    csr, x = product.operands(index)
    a, x = csr.to_torch(), x.detach()
    multiply = partial(torch.sparse.mm, a, x, _TORCH_REDUCTIONS[product.reduce])
    if product.gradients:
        return _with_gradients(product, multiply, a.requires_grad_(), x.requires_grad_())
    return Work(multiply)


def _widened(product: Product) -> Work:
    csr, x = product.operands()
    reduce = _TORCH_REDUCTIONS[product.reduce]
    return Work(partial(torch.sparse.mm, csr.cast("float32").to_torch(), x.float(), reduce))


def _as_sum(product: Product, index: str) -> tuple[Csr, Tensor]:
    """A peer that only sums gets a mean's division folded into its values beforehand."""
    a, x = product.operands(index)
    if product.reduce == "mean":
        a = a._replace(value=a.value / a.rowptr.diff()[a.row()])
    return a, x


def _torch_plain(product: Product, index: str) -> Work:
    a, x = _as_sum(product, index)
    return Work(partial(torch.sparse.mm, a.to_torch(), x))


def _scipy(product: Product, index: str) -> Work:
    a, x = _as_sum(product, index)
    return Work(partial(a.to_scipy().dot, x.numpy()))


def _embedding_bag(product: Product, index: str) -> Work:
    a, x = _as_sum(product, index)
    call = partial(embedding_bag, a.col, x, a.rowptr, include_last_offset=True)
    if product.reduce == "max":
        return Work(partial(call, mode="max"))
    return Work(partial(call, mode="sum", per_sample_weights=a.value))

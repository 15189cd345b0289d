"""Prints what random chains of calls give under whichever torch_sparse this Python imports.

Usage: python method_chains.py CHAINS. Each step's conditions keep it clear of the differences in
docs/torch-sparse.md, and of results that depend on the unspecified order of duplicates.
"""

import json
import random
import sys
import warnings

import torch

import torch_sparse as ts
from torch_sparse import SparseTensor
from torch_sparse.matmul import spmm_max, spmm_min

REDUCTIONS = ["sum", "add", "mean", "min", "max"]
STEPS_PER_CHAIN = 8


class Draw(random.Random):
    def numbers(self, *shape, dtype):
        count = torch.Size(shape).numel()
        return torch.tensor([self.randint(-3, 3) for _ in range(count)], dtype=dtype).view(shape)

    def ids(self, size, count=None):
        count = self.randint(1, 7) if count is None else count
        return torch.tensor([self.randrange(size) for _ in range(count)], dtype=torch.int64)

    def ascending(self, size):
        return self.ids(size).unique()

    def mask(self, size):
        return torch.tensor([self.random() < 0.75 for _ in range(size)], dtype=torch.bool)

    def span(self, size):
        start = self.randrange(size)
        return start, self.randint(1, size - start)

    def matrix(self, m, n, dtype, features):
        count = self.randint(1, 2 * (m + n))
        value = None if dtype is None else self.numbers(count, *features, dtype=dtype)
        row, col = self.ids(m, count), self.ids(n, count)
        return SparseTensor(row=row, col=col, value=value, sparse_sizes=(m, n))

    def like(self, a, m=None, n=None):
        dtype = a.dtype() if a.has_value() else None
        return self.matrix(m or a.size(0), n or a.size(1), dtype, a.sizes()[2:])

    def values(self, a):
        return self.numbers(a.nnz(), *a.sizes()[2:], dtype=a.dtype())

    def line(self, a):
        shape = self.choice([(a.size(0), 1), (1, a.size(1))])
        return self.numbers(*shape, *a.sizes()[2:], dtype=a.dtype())

    def features(self, a):
        return self.numbers(*self.choice([(), (2,)]), a.size(1), 3, dtype=a.dtype())

    def diagonal(self, a):
        return self.randint(1 - a.size(0), a.size(1) - 1)

    def layout(self):
        return self.choice(["coo", "csr", "csc"])


def pair(a):
    row, col, value = a.coo()
    return torch.stack([row, col]), value


def along(call):
    def step(a, draw):
        dim = draw.randrange(a.dim())
        return call(a, draw, dim, a.size(dim))

    return step


def gradients(a, draw):
    value = a.storage.value().clone().requires_grad_()
    x = draw.features(a).requires_grad_()
    out = a.set_value(value, "coo").matmul(x, draw.choice(REDUCTIONS))
    return torch.autograd.grad(out, [value, x], draw.numbers(*out.shape, dtype=out.dtype))


def block(a, draw):
    other = draw.like(a)
    return ts.cat([other, a], (0, 1)).__narrow_diag__(other.sparse_sizes(), a.sparse_sizes())


def uncounted(a):
    """The original's cached counts go wrong when it removes duplicates from a diagonal."""
    return a if a.is_coalesced() else a.clear_cache_()


def valued(a):
    """Where the original ignores that missing values are ones, both sides are given the ones."""
    return a if a.has_value() else a.fill_value(1.0)


def reduction(a, draw, names):
    name, dim = draw.choice(names), draw.choice([None, 0, 1])
    return getattr(a if name == "sum" or dim is None else valued(a), name)(dim)


def span_slice(draw, size):
    start, length = draw.span(size)
    return slice(start, start + length)


def has_one_start(a):
    """Whether the symmetric graph is connected, with only one node of least degree."""
    linked = a.set_value(None).to_symmetric().to_dense()
    degrees = linked.sum(1) + linked.diag()
    reach = (linked + torch.eye(len(linked))).double().matrix_power(len(linked))
    return bool(reach.all()) and int((degrees == degrees.min()).sum()) == 1


CONDITIONS = {
    "one_start": has_one_start,
    "coalesced": lambda a: a.is_coalesced(),
    "valued": lambda a: a.has_value(),
    "scalar": lambda a: a.dim() == 2,
    "float": lambda a: a.is_floating_point(),
    "square": lambda a: a.is_quadratic(),
}

# name: (conditions, step). A step that returns a SparseTensor continues the chain with it.
STEPS = {
    "t": ("", lambda a, d: a.t()),
    "clone": ("", lambda a, d: a.clone().detach()),
    "fill_cache_": ("", lambda a, d: a.fill_cache_()),
    "clear_cache_": ("", lambda a, d: a.clear_cache_()),
    "to": ("", lambda a, d: a.to(torch.float64)),
    "coalesce": ("", lambda a, d: a.coalesce(d.choice(["sum", "min", "max"]))),
    "coalesce mean": ("float", lambda a, d: a.coalesce("mean")),
    "to_symmetric": ("", lambda a, d: a.to_symmetric(d.choice(["sum", "min", "max"]))),
    "narrow": ("", along(lambda a, d, dim, size: a.narrow(dim, *d.span(size)))),
    "select": ("", along(lambda a, d, dim, size: a.select(dim, d.randrange(-size, size)))),
    "index_select": ("", along(lambda a, d, dim, size: a.index_select(dim, d.ids(size)))),
    "masked_select": ("", along(lambda a, d, dim, size: a.masked_select(dim, d.mask(size)))),
    "[slice, ids]": ("", lambda a, d: a[span_slice(d, a.size(0)), d.ids(a.size(1))]),
    "[list, mask]": ("", lambda a, d: a[d.ids(a.size(0)).tolist(), d.mask(a.size(1))]),
    "index_select_nnz": ("coalesced", lambda a, d: a.index_select_nnz(d.ascending(a.nnz()), "coo")),
    "masked_select_nnz": (
        "coalesced",
        lambda a, d: a.masked_select_nnz(d.mask(a.nnz()), d.layout()),
    ),
    "permute": ("square", lambda a, d: a.permute(d.ids(a.size(0)))),
    "__narrow_diag__": ("", block),
    "remove_diag": ("", lambda a, d: uncounted(a).remove_diag(d.diagonal(a))),
    "set_diag": ("scalar", lambda a, d: uncounted(a).set_diag(k=d.diagonal(a))),
    "fill_diag": ("", lambda a, d: uncounted(valued(a)).fill_diag(2.0, d.diagonal(a))),
    "set_value": ("coalesced", lambda a, d: a.set_value(d.values(a), d.layout())),
    "drop values": ("", lambda a, d: a.set_value(None)),
    "fill_value": ("", lambda a, d: a.fill_value(2.0)),
    "+ dense": ("", lambda a, d: a + d.line(a)),
    "* dense": ("", lambda a, d: d.line(a) * a),
    "add_": ("", lambda a, d: a.clone().add_(d.line(a))),
    "mul_": ("", lambda a, d: a.clone().mul_(d.line(a))),
    "add_nnz": ("coalesced", lambda a, d: a.add_nnz(d.values(a), "coo")),
    "mul_nnz_": ("coalesced", lambda a, d: a.clone().mul_nnz_(d.values(a), "csr")),
    "+ sparse": ("", lambda a, d: valued(a) + d.like(valued(a), d.randint(1, 7))),
    "* sparse": ("coalesced valued", lambda a, d: a * d.like(a).coalesce()),
    "@ sparse": ("scalar float", lambda a, d: a @ d.like(a, a.size(1), d.randint(1, 7))),
    "cat": ("", lambda a, d: ts.cat([a, d.like(a, 3, 4)], d.choice([0, 1, (0, 1)]))),
    "sparse_resize": ("", lambda a, d: a.sparse_resize((a.size(0) + 1, a.size(1) + 2))),
    "sparse_reshape": ("", lambda a, d: a.sparse_reshape(a.size(1), -1)),
    "from_dense": ("coalesced", lambda a, d: SparseTensor.from_dense(a.to_dense())),
    "from_scipy": ("scalar", lambda a, d: SparseTensor.from_scipy(a.to_scipy(d.layout()))),
    "from torch coo": (
        "scalar",
        lambda a, d: SparseTensor.from_torch_sparse_coo_tensor(a.to_torch_sparse_coo_tensor()),
    ),
    "from torch csr": (
        "scalar",
        lambda a, d: SparseTensor.from_torch_sparse_csr_tensor(a.to_torch_sparse_csr_tensor()),
    ),
    "reverse_cuthill_mckee": (
        "square scalar coalesced one_start",
        lambda a, d: a.reverse_cuthill_mckee(),
    ),
    "matmul": ("scalar", lambda a, d: a.matmul(d.features(a), d.choice(REDUCTIONS))),
    "arg": ("scalar coalesced", lambda a, d: d.choice([spmm_min, spmm_max])(a, d.features(a))),
    "gradients": ("scalar coalesced valued float", gradients),
    "sum, min, max": ("", lambda a, d: reduction(a, d, ["sum", "min", "max"])),
    "mean": ("float", lambda a, d: reduction(a, d, ["mean"])),
    "get_diag": ("coalesced", lambda a, d: a.get_diag()),
    "csc": ("coalesced", lambda a, d: (a.csc(), a.storage.csr2csc(), a.storage.csc2csr())),
    "counts": ("", lambda a, d: (a.csr()[0], a.storage.rowcount(), a.storage.colcount())),
    "statistics": ("", lambda a, d: (a.density(), a.bandwidth(), a.avg_bandwidth(), a.numel())),
    "predicates": ("coalesced", lambda a, d: (a.is_symmetric(), a == a.t().t(), a == d.like(a))),
    "pair coalesce": ("", lambda a, d: ts.coalesce(*pair(a), *a.sparse_sizes(), "max")),
    "pair transpose": ("", lambda a, d: ts.transpose(*pair(a), *a.sparse_sizes())),
    "pair spmm": ("scalar valued", lambda a, d: ts.spmm(*pair(a), *a.sizes(), d.features(a))),
    "pair spadd": ("valued", lambda a, d: ts.spadd(*pair(a), *pair(d.like(a)), *a.sparse_sizes())),
    "pair spspmm": (
        "scalar float",
        lambda a, d: ts.spspmm(*pair(a), *pair(a.t()), *a.sizes(), a.size(0)),
    ),
}


def describe(result):
    if isinstance(result, SparseTensor):
        row, col, value = result.coo()
        values = [None] * len(col) if value is None else value.tolist()
        duplicates_in_order = sorted(zip(row.tolist(), col.tolist(), values, strict=True))
        return [result.sizes(), str(result.dtype()), describe((row, col)), duplicates_in_order]
    if isinstance(result, torch.Tensor):
        return [list(result.shape), str(result.dtype), result.tolist()]
    return [describe(part) for part in result] if isinstance(result, tuple) else result


def run_chain(seed):
    draw = Draw(seed)
    dtype = draw.choice([None, torch.float32, torch.float64, torch.int64])
    a = draw.matrix(draw.randint(1, 7), draw.randint(1, 7), dtype, draw.choice([(), (), (2,)]))
    log = [["construct", describe(a)]]
    while len(log) <= STEPS_PER_CHAIN and a.nnz() > 0 and min(a.sizes()) > 0:
        name = draw.choice(list(STEPS))
        conditions, step = STEPS[name]
        if all(CONDITIONS[condition](a) for condition in conditions.split()):
            result = step(a, draw)
            log.append([name, describe(result)])
            a = result if isinstance(result, SparseTensor) else a
    return log


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    chains = [run_chain(seed) for seed in range(int(sys.argv[1]))]
    json.dump({"is_sparsel": hasattr(ts, "backend_name"), "chains": chains}, sys.stdout)

"""torch_scatter's reductions of a row for each edge, without and with their gradients."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from benchmarks.harness.cases import Case, Work
from benchmarks.harness.selection import Selection
from benchmarks.inputs import operands
from benchmarks.inputs.graphs import Graph
from benchmarks.suites.companions import sides
from benchmarks.suites.pyg.steps import graph_names, shuffled_edges

_FUNCTIONS = {
    "Sums": ("scatter_sum", "scatter_mean", "segment_sum_coo", "segment_sum_csr"),
    "Max and softmax": ("scatter_max", "segment_max_coo", "segment_max_csr", "scatter_softmax"),
}


def _operands(name: str, graph: Graph, width: int) -> tuple[Tensor, Tensor]:
    ids = shuffled_edges(graph)[0]
    src = operands.uniform(len(ids), width, seed=0)
    return src, ids if name.startswith("scatter") else ids.sort()[0]


def _call(name: str, graph: Graph, width: int, with_gradient: bool) -> Work:
    import torch_scatter

    src, ids = _operands(name, graph, width)
    function, options = getattr(torch_scatter, name), {"dim_size": graph.rows}
    if name.endswith("csr"):
        ids, options = torch.from_numpy(graph.pattern().indptr).long(), {}
    elif name.startswith("scatter"):
        options["dim"] = 0

    def call(fresh_ids: Tensor) -> Any:
        out = function(src, fresh_ids, **options)
        out = out if isinstance(out, Tensor) else out[0]
        return torch.autograd.grad(out, src, grad) if with_gradient else out

    grad = operands.uniform(len(src) if "softmax" in name else graph.rows, width, seed=1)
    src.requires_grad_(with_gradient)
    # What sparsel keeps of the ids dies with them, so each call groups them anew.
    return Work(call, ids.clone)


def _in_torch(name: str, graph: Graph, width: int, with_gradient: bool) -> Work:
    src, ids = _operands(name, graph, width)
    src = src.double().requires_grad_()
    zeros, index = src.new_zeros(graph.rows, width), ids[:, None].expand_as(src)
    if "softmax" in name:
        out = src.exp() / zeros.index_add(0, ids, src.exp())[ids]
    elif "max" in name:
        # Less for each later entry, by less than float32 can tell, so that the first wins a tie.
        ranked = src + 1 - torch.arange(len(src), dtype=src.dtype)[:, None] * 1e-15
        out = zeros.scatter_reduce(0, index, ranked, "amax").sub(1).relu()
    else:
        out = zeros.scatter_reduce(0, index, src, name.split("_")[1], include_self=False)
    grad = operands.uniform(*out.shape, seed=1).double()
    return Work(lambda: torch.autograd.grad(out, src, grad) if with_gradient else out)


def cases(selection: Selection) -> Iterator[Case]:
    names = graph_names(selection, ["astro_ph", "wiki_vote"], "powerlaw-200k")
    graphs = list(selection.square_graphs(names))
    for with_gradient in (False, True):
        for title, functions in _FUNCTIONS.items():
            group = sides.group(title + ", with the gradient" * with_gradient)
            for name, graph in ((name, graph) for name in functions for graph in graphs):
                for width in selection.chosen_widths or [1, 8, 64]:
                    prepare, reference = (
                        partial(each, name, graph, width, with_gradient)
                        for each in (_call, _in_torch)
                    )
                    yield sides.case(
                        group,
                        f"{name}, width {width}",
                        graph.name,
                        prepare,
                        reference,
                        tolerance=1e-3,
                    )

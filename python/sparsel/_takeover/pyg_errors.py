"""What PyG's errors leave unsaid: which edge names a node that does not exist."""

import traceback
from typing import Any, NamedTuple

import torch

from .pyg_calls import plain_ids, why_not_for, why_not_now


class MissingNode(NamedTuple):
    edge: int
    ends: tuple[int, ...] | None
    node: int
    nodes: int

    def __str__(self) -> str:
        edge = f"Edge {self.edge}" if self.ends is None else f"Edge {self.edge}, {self.ends},"
        return f"{edge} names node {self.node}, but there are {self.nodes} nodes."


def name_missing_node(error: BaseException, index: Any, nodes: Any) -> None:
    """PyG's own error stays, as programs may catch it, and gains the edge that is at fault."""
    index = plain_ids(index)
    if why_not_now() or why_not_for(index) or not index.is_cpu or type(nodes) is not int:
        return
    if index.dtype not in (torch.int32, torch.int64) or index.dim() not in (1, 2):
        return
    ends = torch.atleast_2d(index)
    bad = ((ends < 0) | (ends >= nodes)).t().nonzero()
    if len(bad) > 0:
        edge, end = bad[0].tolist()
        pair = tuple(ends[:, edge].tolist()) if index.dim() == 2 else None
        add_to(error, MissingNode(edge, pair, int(ends[end, edge]), nodes))


def add_to(error: Any, missing_node: MissingNode | None) -> None:
    """In place of what an inner call has said, which may have seen other edges than the user's."""
    if missing_node is not None and len(error.args) == 1:
        words = str(error.args[0]).removesuffix(f"\n{getattr(error, 'missing_node', '')}")
        error.args, error.missing_node = (f"{words}\n{missing_node}",), missing_node


def number_as_given(error: BaseException, layer: Any, edges: Any) -> None:
    """A layer may have dropped loops from the edges that it was called with."""
    missing, edges = getattr(error, "missing_node", None), plain_ids(edges)
    if missing is None or not _is_edge_list(edges) or missing.edge >= edges.size(1):
        return
    pair = edges[:, missing.edge, None]
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code.co_name == "_call_impl" and frame.f_locals.get("self") is layer:
            given = *frame.f_locals["args"], *frame.f_locals["kwargs"].values()
            for each in filter(_is_edge_list, map(plain_ids, given)):
                if len(same := (each == pair).all(0).nonzero()) > 0 and missing.node in pair:
                    ends = tuple(pair.view(-1).tolist())
                    return add_to(error, missing._replace(edge=int(same[0]), ends=ends))


def _is_edge_list(value: Any) -> bool:
    is_ids = why_not_for(value) is None and value.dtype in (torch.int32, torch.int64)
    return is_ids and value.is_cpu and value.dim() == 2 and value.size(0) == 2

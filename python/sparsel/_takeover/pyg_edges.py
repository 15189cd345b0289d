"""The functions with which PyG's layers rebuild their edges in every call, and that sort them."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from sparsel._ops.graph import ops, passing
from sparsel._ops.graph.formulas import times
from sparsel._ops.graph.select import edge_shapes, select_edges
from sparsel._ops.library import declare
from sparsel._ops.reduce import SUM, widened
from sparsel._ops.schemas import Size
from sparsel._ops.segments.by_ids import sum_by_ids_autograd
from sparsel._ops.segments.cache import note_source
from sparsel._ops.segments.ids import AnyIds, any_ids_of, counted, ids_of, kept_ids

from .declining import declined
from .naming import rebind, stand_ins_for
from .pyg_calls import (
    FLOATS,
    PLAIN_CLASSES,
    SMALL,
    is_compiling,
    is_fewer,
    plain_ids,
    why_not_for,
    why_not_now,
)
from .pyg_errors import name_missing_node

# The edges from which selecting them takes less time than PyG does. Tests lower it.
FEWEST_EDGES = 1 << 8
# Other work gains from this many times more.
_SORTED, _NORMALIZED = 4, 32

_MISSING = "???"
_Original = Callable[..., Any]
_pyg: Any = None


def take_over(_nn: ModuleType) -> None:
    global _pyg
    import torch_geometric as _pyg

    utils, conv = "torch_geometric.utils.", "torch_geometric.nn.conv."
    stand_ins = stand_ins_for(
        {
            utils + "loop:remove_self_loops": remove_self_loops,
            utils + "loop:add_self_loops": add_self_loops,
            utils + "loop:add_remaining_self_loops": add_remaining_self_loops,
            utils + "_degree:degree": degree,
            utils + "_coalesce:coalesce": coalesce,
            utils + "_sort_edge_index:sort_edge_index": sort_edge_index,
            utils + "_subgraph:subgraph": subgraph,
            conv + "gcn_conv:gcn_norm": gcn_norm,
            conv + "rgcn_conv:masked_edge_index": masked_edge_index,
        }
    )
    rebind(stand_ins)


def _why_not(
    edge_index: Any, *attributes: Any, may_wrap: bool = False, times: int = 1
) -> str | None:
    edges = plain_ids(edge_index) if may_wrap and not is_compiling() else edge_index
    if why := why_not_for(edges):
        return why
    if edges.dtype is not torch.int64 or edges.dim() != 2 or edges.size(0) != 2:
        return "the edges are not two rows of int64"
    if is_fewer(edges.size(1), times * FEWEST_EDGES):
        return SMALL
    for each in attributes:
        if why := why_not_for(each):
            return why
        if each.dim() == 0 or each.size(0) != edges.size(1) or each.device != edges.device:
            return "an attribute has no row for each edge"
    return why_not_now()


def _given(attribute: Any) -> list[Any]:
    return [] if attribute is None else [attribute]


def _listed(edge_attr: Any) -> list[Any]:
    if edge_attr is None or isinstance(edge_attr, str):
        return []
    return list(edge_attr) if isinstance(edge_attr, list | tuple) else [edge_attr]


def _why_not_count(nodes: Any) -> str | None:
    is_count = isinstance(nodes, int | torch.SymInt) and not is_fewer(nodes, 0)
    return None if is_count else "the number of nodes is no integer"


@declare(edge_shapes, is_native=False, keeps_memory=True)
def derive_edges(
    edges: Tensor, mask: Tensor | None, loops: Size, positions: bool
) -> tuple[Tensor, Tensor]:
    """`select_edges`, for edges that the next step will derive again."""
    derived, kept = select_edges(edges, mask, loops, positions)
    note_source(derived, edges)
    return derived, kept


def _wrapped_like(edge_index: Any, edges: Tensor, loops: int | None) -> Tensor:
    """What PyG's operators make of an `EdgeIndex` whose loops are removed, and added if given."""
    if type(edge_index) in PLAIN_CLASSES:
        return edges
    sizes, order = edge_index.sparse_size(), edge_index.sort_order
    if loops is not None:
        sizes, order = tuple(None if size is None else max(size, loops) for size in sizes), None
    undirected = edge_index.is_undirected
    return _pyg.EdgeIndex(edges, sparse_size=sizes, sort_order=order, is_undirected=undirected)


def remove_self_loops(
    original: _Original, edge_index: Tensor, edge_attr: Tensor | None = None
) -> tuple[Tensor, Tensor | None]:
    if why := _why_not(edge_index, *_given(edge_attr), may_wrap=True):
        return declined(why, original, edge_index, edge_attr)
    edges, kept = derive_edges(plain_ids(edge_index), None, 0, edge_attr is not None)
    edge_attr = None if edge_attr is None else edge_attr.index_select(0, kept)
    return _wrapped_like(edge_index, edges, None), edge_attr


def add_self_loops(
    original: _Original,
    edge_index: Tensor,
    edge_attr: Tensor | None = None,
    fill_value: Any = None,
    num_nodes: Any = None,
) -> tuple[Tensor, Tensor | None]:
    """PyG's is one copy already. This only lets the groupings of its result last."""
    edges, edge_attr = original(edge_index, edge_attr, fill_value, num_nodes)
    if _why_not(edge_index, may_wrap=True, times=_SORTED) is None:
        if is_compiling():
            edges = copy_derived(edges, edge_index)
        else:
            note_source(plain_ids(edges), plain_ids(edge_index))
    return edges, edge_attr


@declare(lambda derived: derived.new_empty(derived.shape), is_native=False, keeps_memory=True)
def copy_derived(derived: Tensor, source: Tensor) -> Tensor:
    """`note_source` for a compiled graph, which would drop an operator without a result."""
    copy = derived.clone(memory_format=torch.contiguous_format)
    note_source(copy, source)
    return copy


def add_remaining_self_loops(
    original: _Original,
    edge_index: Tensor,
    edge_attr: Tensor | None = None,
    fill_value: Any = None,
    num_nodes: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    why = _why_not(edge_index, *_given(edge_attr), may_wrap=True)
    nodes = None if why else _pyg.utils.num_nodes.maybe_num_nodes(edge_index, num_nodes)
    if why := why or _why_not_count(nodes):
        return declined(why, original, edge_index, edge_attr, fill_value, num_nodes)
    return _with_loops(edge_index, edge_attr, fill_value, nodes)


def _with_loops(
    edge_index: Tensor, edge_attr: Tensor | None, fill_value: Any, nodes: Any
) -> tuple[Tensor, Tensor | None]:
    plain = plain_ids(edge_index)
    edges, kept = derive_edges(plain, None, nodes, edge_attr is not None)
    if edge_attr is not None:
        loop_attr = _pyg.utils.loop.compute_loop_attr(plain, edge_attr, nodes, False, fill_value)
        if is_compiling() or kept.size(0) < plain.size(1):
            is_loop = plain[0] == plain[1]
            loop_attr[plain[0][is_loop]] = edge_attr[is_loop]
            edge_attr = edge_attr.index_select(0, kept)
        edge_attr = torch.cat([edge_attr, loop_attr])
    return _wrapped_like(edge_index, edges, nodes), edge_attr


def gcn_norm(
    original: _Original,
    edge_index: Any,
    edge_weight: Tensor | None = None,
    num_nodes: int | None = None,
    improved: bool = False,
    add_self_loops: bool = True,
    flow: str = "source_to_target",
    dtype: torch.dtype | None = None,
) -> Any:
    given = edge_index, edge_weight, num_nodes, improved, add_self_loops, flow, dtype
    if not isinstance(edge_index, Tensor):  # Our SparseTensor serves that.
        return original(*given)
    why = _why_not(edge_index, *_given(edge_weight), may_wrap=True, times=_NORMALIZED)
    nodes: Any = None if why else _pyg.utils.num_nodes.maybe_num_nodes(edge_index, num_nodes)
    dtype = (
        (dtype or torch.get_default_dtype()) if why or edge_weight is None else edge_weight.dtype
    )
    if why is None and (dtype not in FLOATS or (edge_weight is not None and edge_weight.dim() > 1)):
        why = "the weights are no vector of floats"
    if flow not in ("source_to_target", "target_to_source"):
        why = "the flow is unknown"
    if (why := why or _why_not_count(nodes)) is None:
        edges, weights = edge_index, edge_weight
        if add_self_loops:
            edges, weights = _with_loops(edges, weights, 2.0 if improved else 1.0, nodes)
        one = torch.ones((), dtype=dtype, device=edges.device)
        by_target = flow == "source_to_target"
        if is_compiling():
            return edges, normalize_edges(edges, weights, one, nodes, by_target)
        try:
            return edges, normalize_edges(plain_ids(edges), weights, one, nodes, by_target)
        except IndexError:
            why = "an index is out of range"
    if is_compiling():
        return original(*given)
    try:
        return declined(why, original, *given)
    except (IndexError, RuntimeError) as error:
        name_missing_node(error, edge_index, num_nodes)
        raise


@declare()
def normalize_edges(
    edges: Tensor, weights: Tensor | None, one: Tensor, nodes: Size, by_target: bool
) -> Tensor:
    """Each weight over the square roots of its two ends' degrees, in the dtype of `one`."""
    if weights is None:
        return normalize_ones(edges, one, nodes, by_target)
    column = weights.unsqueeze(1)
    degrees = sum_by_ids_autograd(edges[int(by_target)], widened(column), nodes, SUM)
    ends = [any_ids_of(row) for row in edges.unbind()]
    return _normalized(ends, degrees, passing.rows_of(column, True), edges.size(1)).to(one.dtype)


@declare(lambda edges, one: one.new_empty(edges.size(1)), is_native=False, keeps_memory=True)
def normalize_ones(edges: Tensor, one: Tensor, nodes: Size, by_target: bool) -> Tensor:
    ends = [ids_of(row) for row in edges.unbind()]
    by, other = ends[int(by_target)], ends[1 - by_target]

    def make() -> Tensor:
        degrees = counted(by, nodes).to(widened(one).dtype).unsqueeze(1)
        return _normalized(ends, degrees, None, edges.size(1)).to(one.dtype)

    return by.derived("normalized", (other.key, nodes, one.dtype), make).clone()


def _normalized(
    ends: Sequence[AnyIds], degrees: Tensor, weights: passing.Messages | None, entries: int
) -> Tensor:
    factors = degrees.pow(-0.5)
    factors = factors.masked_fill(factors == float("inf"), 0)
    parts, formula = [passing.gathered(factors, ids, entries) for ids in ends], times(0, 1)
    if weights is not None:
        parts, formula = [*parts, weights], times(times(0, 2), 1)
    column = passing.written(passing.combined(formula, parts, entries, 1), 1, factors.dtype)
    return passing.shaped(column, ())


def degree(
    original: _Original,
    index: Tensor,
    num_nodes: int | None = None,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """Counting is no faster than PyG's, but a layer may have grouped these ids already."""
    if is_compiling():
        return original(index, num_nodes, dtype)
    plain = plain_ids(index)
    is_vector = why_not_for(plain) is None and plain.dim() == 1 and plain.dtype is torch.int64
    is_long = is_vector and plain.size(0) >= 4 * _NORMALIZED * FEWEST_EDGES
    if is_long and not why_not_now() and (ids := kept_ids(plain)) is not None:
        nodes = ids.bound if num_nodes is None else num_nodes
        is_count = type(nodes) is int and ids.bound <= nodes < 2**31
        if is_count and dtype in (None, torch.int64, torch.int32, *FLOATS):
            return counted(ids, nodes).to(dtype or torch.get_default_dtype())
    try:
        return original(index, num_nodes, dtype)
    except (IndexError, RuntimeError) as error:
        name_missing_node(error, index, num_nodes)
        raise


def masked_edge_index(original: _Original, edge_index: Any, edge_mask: Tensor) -> Any:
    why = _why_not(edge_index, edge_mask)
    if why is None and edge_mask.dtype is torch.bool and edge_mask.dim() == 1:
        return derive_edges(edge_index, edge_mask, 0, False)[0]
    return declined(why or "the mask is no vector of bool", original, edge_index, edge_mask)


def _why_not_sorted(edge_index: Any, edge_attr: Any, num_nodes: Any) -> tuple[str | None, Any]:
    if why := _why_not(edge_index, *_listed(edge_attr), times=_SORTED):
        return why, None
    if is_compiling():
        return "it is being compiled", None
    lowest, highest = map(int, torch.aminmax(edge_index))
    nodes = highest + 1 if num_nodes is None else num_nodes
    is_valid = type(nodes) is int and lowest >= 0 and highest < nodes < 2**31
    return None if is_valid else "an index is out of range", nodes


def _with_attributes(edges: Tensor, edge_attr: Any, change: Callable[[Tensor], Tensor]) -> Any:
    if isinstance(edge_attr, list | tuple):
        return edges, [change(each) for each in edge_attr]
    if isinstance(edge_attr, str):
        return edges
    return edges, None if edge_attr is None else change(edge_attr)


def sort_edge_index(
    original: _Original,
    edge_index: Tensor,
    edge_attr: Any = _MISSING,
    num_nodes: int | None = None,
    sort_by_row: bool = True,
) -> Any:
    why, nodes = _why_not_sorted(edge_index, edge_attr, num_nodes)
    if why:
        return declined(why, original, edge_index, edge_attr, num_nodes, sort_by_row)
    turn = 1 if sort_by_row else -1
    major, minor = edge_index.unbind()[::turn]
    positions = torch.arange(major.size(0), device=major.device) if _listed(edge_attr) else None
    order: Any
    *rows, order = ops.sort_coo(major, minor, positions, nodes, nodes)
    edges = torch.stack(rows[::turn])
    return _with_attributes(edges, edge_attr, lambda each: each.index_select(0, order))


def coalesce(
    original: _Original,
    edge_index: Tensor,
    edge_attr: Any = _MISSING,
    num_nodes: int | None = None,
    reduce: str = "sum",
    is_sorted: bool = False,
    sort_by_row: bool = True,
) -> Any:
    why, nodes = _why_not_sorted(edge_index, edge_attr, num_nodes)
    if why := why or ("the edges are sorted already" if is_sorted else None):
        given = edge_index, edge_attr, num_nodes, reduce, is_sorted, sort_by_row
        return declined(why, original, *given)
    turn = 1 if sort_by_row else -1
    major, minor = edge_index.unbind()[::turn]
    if not _listed(edge_attr):
        *rows, _ = ops.coalesce(major, minor, None, nodes, nodes, "sum")
        return _with_attributes(torch.stack(rows[::turn]), edge_attr, lambda each: each)
    *rows, ptr, order = ops.group_coo(major, minor, nodes, nodes)
    count = ptr.size(0) - 1
    group = ops.ptr2ind(ptr, order.size(0))

    def merged(each: Tensor) -> Tensor:
        each = each.index_select(0, order)
        return each if count == order.size(0) else _pyg.utils.scatter(each, group, 0, count, reduce)

    return _with_attributes(torch.stack(rows[::turn]), edge_attr, merged)


def subgraph(
    original: _Original,
    subset: Any,
    edge_index: Tensor,
    edge_attr: Tensor | None = None,
    relabel_nodes: bool = False,
    num_nodes: int | None = None,
    *,
    return_edge_mask: bool = False,
) -> Any:
    given = subset, edge_index, edge_attr, relabel_nodes, num_nodes
    why = _why_not(edge_index, *_given(edge_attr), times=_NORMALIZED) or why_not_for(subset)
    if why is None and (subset.dim() != 1 or subset.dtype not in (torch.bool, torch.int64)):
        why = "the subset is no vector of bool or int64"
    if why or is_compiling():
        return declined(why or "", original, *given, return_edge_mask=return_edge_mask)
    utils, is_chosen = _pyg.utils, subset
    if subset.dtype is torch.bool:
        num_nodes, subset = subset.size(0), subset.nonzero().view(-1)
    else:
        num_nodes = utils.num_nodes.maybe_num_nodes(edge_index, num_nodes)
        is_chosen = utils.index_to_mask(subset, size=num_nodes)
    mask = is_chosen[edge_index[0]] & is_chosen[edge_index[1]]
    edges, kept = select_edges(edge_index, mask, 0, edge_attr is not None)
    if relabel_nodes:
        edges = utils.map.map_index(edges.view(-1), subset, num_nodes, True)[0].view(2, -1)
    results = edges, None if edge_attr is None else edge_attr.index_select(0, kept), mask
    return results if return_edge_mask else results[:2]

"""Serves PyG's `NeighborSampler`, which is behind `NeighborLoader` and `LinkNeighborLoader`.

PyG prefers pyg-lib to `torch_sparse`, and only from pyg-lib does it take the sizes of the hops,
which `trim_to_layer` needs. So the one method that calls either is replaced.

It and `HGTSampler` also get a contiguous graph, which the kernels would otherwise copy per batch.
"""

import functools
import inspect
import time
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import torch
from torch import Tensor

from sparsel import _profile
from sparsel._ops.errors import reported_as
from sparsel._ops.sampling import typed_sampling
from sparsel._ops.sampling.sampling import as_vector

from . import Unrecognised, companions

_NAMES_THAT_WE_FOLLOW = {
    *("colptr", "row", "colptr_dict", "row_dict", "node_types", "edge_types", "to_edge_type"),
    *("num_neighbors", "get_mapped_values", "replace", "subgraph_type", "disjoint", "edge_weight"),
    *("SamplerOutput", "HeteroSamplerOutput", "num_sampled_nodes"),
}


def take_over(module: ModuleType) -> None:
    sampler: Any = getattr(module, "NeighborSampler", None)
    if not _is_recognised(getattr(sampler, "_sample", None)):
        raise Unrecognised
    sampler._sample = _redirect(module, sampler._sample)
    _keep_graph_contiguous(sampler)


def prepare_hgt(module: ModuleType) -> None:
    if (sampler := getattr(module, "HGTSampler", None)) is not None:
        _keep_graph_contiguous(sampler)


def _keep_graph_contiguous(sampler: Any) -> None:
    """Copies when a sampler is built, so that its workers share the copy."""
    original = sampler.__init__

    @functools.wraps(original)
    def initialize(self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        for name in ("colptr", "row"):
            if isinstance(ids := getattr(self, name, None), Tensor):
                setattr(self, name, ids.contiguous())
            by_type = getattr(self, f"{name}_dict", {})
            by_type.update({kind: ids.contiguous() for kind, ids in by_type.items()})

    sampler.__init__ = initialize


def _is_recognised(sample: object) -> bool:
    return (
        isinstance(sample, FunctionType)
        and list(inspect.signature(sample).parameters) == ["self", "seed", "seed_time", "kwargs"]
        and {*sample.__code__.co_names, *sample.__code__.co_varnames} >= _NAMES_THAT_WE_FOLLOW
    )


def _redirect(module: ModuleType, original: Callable[..., Any]) -> Callable[..., Any]:
    sample_typed = reported_as("NeighborSampler", _sample_typed)
    sample_plain = reported_as("NeighborSampler", _sample_plain)
    called_as = "NeighborSampler"

    @functools.wraps(original)
    def _sample(self: Any, seed: Any, seed_time: Any = None, **kwargs: Any) -> Any:
        is_typed = isinstance(seed, dict)
        option = _option_that_we_lack(self, is_typed)
        if option is None:
            if is_typed:
                return module.HeteroSamplerOutput(**sample_typed(self, seed))
            return module.SamplerOutput(**sample_plain(self, seed))
        if "pyg_lib" in companions.LOADED:  # Which is ours, and has every option.
            return original(self, seed, seed_time, **kwargs)
        start = time.perf_counter()
        sample = original(self, seed, seed_time, **kwargs)
        _profile.count_original(called_as, option, time.perf_counter() - start)
        return sample

    return _sample


def _option_that_we_lack(sampler: Any, is_typed: bool) -> str | None:
    if sampler.disjoint:
        return "disjoint or temporal sampling"
    if sampler.edge_weight is not None:
        return "weighted sampling"
    if getattr(sampler, "sample_direction", "forward") != "forward":
        return "backward sampling"
    if is_typed:
        graph = (*sampler.colptr_dict.values(), *sampler.row_dict.values())
    else:
        graph = (sampler.colptr, sampler.row)
    return None if all(ids.dtype == torch.int64 for ids in graph) else "int32 indices"


def _is_induced(sampler: Any) -> bool:
    return bool(sampler.subgraph_type.value == "induced")


def _sample_plain(sampler: Any, seed: Tensor) -> dict[str, Any]:
    induced = _is_induced(sampler)
    fanouts = sampler.num_neighbors.get_mapped_values()
    *arrays, counts = typed_sampling.sample_neighbors(
        sampler.colptr, sampler.row, as_vector(seed).long(), fanouts, sampler.replace, induced
    )
    fields: dict[str, Any] = dict(zip(("node", "row", "col", "edge"), arrays, strict=True))
    if not induced:
        nodes, edges = counts.tolist()
        fields |= {"num_sampled_nodes": nodes, "num_sampled_edges": edges[1:]}
    return fields


def _sample_typed(sampler: Any, seed: dict[str, Tensor]) -> dict[str, Any]:
    induced = _is_induced(sampler)
    ends = {name: (source, target) for name, (source, _, target) in sampler.to_edge_type.items()}
    graph = typed_sampling.TypedGraph(
        sampler.node_types, ends, sampler.colptr_dict, sampler.row_dict
    )
    sample = graph.sample_neighbors(
        {name: as_vector(ids).long() for name, ids in seed.items()},
        sampler.num_neighbors.get_mapped_values(sampler.edge_types),
        sampler.num_neighbors.num_hops,
        sampler.replace,
        induced,
    )
    by_edge_type = {"row": sample.row, "col": sample.col, "edge": sample.edge}
    fields: dict[str, Any] = {"node": sample.node}
    if not induced:
        counts = iter(sample.counts.tolist())
        fields["num_sampled_nodes"] = {name: next(counts) for name in sample.node}
        by_edge_type["num_sampled_edges"] = {name: next(counts)[1:] for name in sample.edge}
    for field, found in by_edge_type.items():
        fields[field] = {sampler.to_edge_type[name]: each for name, each in found.items()}
    return fields

"""torch.ops.pyg, with the original's schemas."""

import functools
import importlib.util

import torch
from torch import Tensor

from sparsel._ops.neighbors import farthest, grid, search
from sparsel._ops.sampling import clustering
from sparsel._ops.segments import products, scatter, splines
from sparsel._takeover.companions import Companion

from . import _kernels, _samplers

companion = Companion("pyg_lib", "pyg")
define, public = companion.define, companion.public

SAMPLING_OPTIONS = (
    "bool csc=False, bool replace=False, bool directed=True, bool disjoint=False, "
    "str temporal_strategy='uniform'"
)


def _define_reductions() -> None:
    out, count = "Tensor? out=None", "int? dim_size=None"
    forms = (
        ("scatter_{}", f"Tensor index, int dim=-1, {out}, {count}", scatter.scatter),
        ("segment_{}_coo", f"Tensor index, {out}, {count}", _kernels.segment_coo),
        ("segment_{}_csr", f"Tensor indptr, {out}", _kernels.segment_csr),
    )
    for name, arguments, kernel in forms:
        for reduce in ("sum", "mean", "min", "max", *["mul"] * (kernel is scatter.scatter)):
            results = "(Tensor, Tensor)" if reduce in ("min", "max") else "Tensor"
            schema = f"{name.format(reduce)}(Tensor src, {arguments}) -> {results}"
            define(schema, functools.partial(kernel, reduce), **scatter.ARGUMENT_NAMES)
    for schema, gather in (
        (f"gather_coo(Tensor src, Tensor index, {out})", scatter.gather_by_index),
        (f"gather_csr(Tensor src, Tensor indptr, {out})", scatter.gather_by_pointers),
    ):
        define(f"{schema} -> Tensor", gather, **scatter.ARGUMENT_NAMES)
    define(
        "softmax_csr(Tensor src, Tensor ptr, int dim=0) -> Tensor",
        _kernels.softmax_csr,
        indptr="ptr",
    )
    define(
        "softmax_csr_backward(Tensor out, Tensor out_grad, Tensor ptr, int dim=0) -> Tensor",
        _kernels.softmax_csr_backward,
        indptr="ptr",
    )
    define("index_sort(Tensor indices, int? max=None) -> (Tensor, Tensor)", _kernels.index_sort)


def _define_products() -> None:
    define(
        "segment_matmul(Tensor input, Tensor ptr, Tensor other) -> Tensor",
        lambda left, ptr, right: products.segment_matmul(ptr, left, right),
        left="inputs",
        right="other",
    )
    define("grouped_matmul(Tensor[] input, Tensor[] other) -> Tensor[]", _kernels.grouped_matmul)
    define(
        "sampled_op(Tensor left, Tensor right, Tensor? left_index, Tensor? right_index, str op) "
        "-> Tensor",
        _kernels.sampled_op,
        ids="index",
    )
    spline = "Tensor pseudo, Tensor kernel_size, Tensor is_open_spline, int degree=1"
    define(f"spline_basis({spline}) -> (Tensor, Tensor)", splines.spline_basis)
    define(
        f"spline_basis_backward(Tensor grad_basis, {spline}) -> Tensor",
        _kernels.spline_basis_backward,
    )
    for suffix, tensors, rest in (
        ("", "x weight basis", ""),
        ("_backward_x", "grad_out weight basis", ""),
        ("_backward_weight", "grad_out x basis", ", int kernel_size"),
        ("_backward_basis", "grad_out x weight", ""),
    ):
        name = f"spline_weighting{suffix}"
        arguments = ", ".join(f"Tensor {each}" for each in (*tensors.split(), "weight_index"))
        kernel = getattr(_kernels if suffix else splines, name)
        define(
            f"{name}({arguments}{rest}) -> Tensor",
            kernel,
            ids="weight_index",
            left="x",
            right="weight",
        )


def _fps(src: Tensor, ptr: Tensor, ratio: float, random_start: bool) -> Tensor:
    share = torch.tensor(ratio, dtype=torch.float64, device="cpu")
    return farthest.farthest_points(src, ptr, share, random_start)


def _define_points() -> None:
    clouds = "Tensor x, Tensor y, Tensor? ptr_x=None, Tensor? ptr_y=None"
    define(f"knn({clouds}, int k=1, bool cosine=False, int num_workers=1) -> Tensor", search.knn)
    define(
        f"radius({clouds}, float r=1.0, int max_num_neighbors=32, int num_workers=1, "
        "bool ignore_same_index=False) -> Tensor",
        search.radius,
        **search.RADIUS_NAMES,
    )
    define(f"nearest({clouds}) -> Tensor", search.nearest, **search.SWAPPED_NAMES)
    define(
        "fps(Tensor src, Tensor ptr, float ratio=0.5, bool random_start=True) -> Tensor",
        _fps,
        x="src",
    )
    define(
        "grid_cluster(Tensor pos, Tensor size, Tensor? start=None, Tensor? end=None) -> Tensor",
        grid.grid_cells,
    )


def _walk(rowptr: Tensor, col: Tensor, seed: Tensor, length: int, p: float, q: float) -> Tensor:
    return clustering.biased_walk(rowptr, col, seed, length, p, q, False)[0]


def _define_samplers() -> None:
    graph, typed = "Tensor rowptr, Tensor col", "Dict(str, Tensor)"
    biases = ("node_time", "edge_time", "seed_time", "edge_weight")
    options = f"{SAMPLING_OPTIONS}, bool return_edge_id=True"
    define(
        f"neighbor_sample({graph}, Tensor seed, int[] num_neighbors, "
        + "".join(f"Tensor? {name}=None, " for name in biases)
        + f"{options}) -> (Tensor, Tensor, Tensor, Tensor?, int[], int[])",
        _samplers.neighbor_sample,
        **_samplers.ARGUMENT_NAMES,
    )
    define(
        "hetero_neighbor_sample(str[] node_types, (str, str, str)[] edge_types, "
        f"{typed} rowptr_dict, {typed} col_dict, {typed} seed_dict, "
        "Dict(str, int[]) num_neighbors_dict, "
        + "".join(f"{typed}? {name}_dict=None, " for name in biases)
        + f"{options}) -> ({typed}, {typed}, {typed}, {typed}?, "
        "Dict(str, int[]), Dict(str, int[]))",
        _samplers.hetero_neighbor_sample,
        **_samplers.ARGUMENT_NAMES,
    )
    define(
        f"subgraph({graph}, Tensor nodes, bool return_edge_id) -> (Tensor, Tensor, Tensor?)",
        _samplers.subgraph,
    )
    define(
        f"random_walk({graph}, Tensor seed, int walk_length, float p, float q) -> Tensor",
        _walk,
        start="seed",
        length="walk_length",
    )
    define(f"graclus_cluster({graph}, Tensor? weight=None) -> Tensor", clustering.match_nodes)
    define(
        "edge_sample(Tensor start, Tensor rowptr, int count=0, float factor=1.0) -> Tensor",
        clustering.sample_entries,
        rows="start",
        ratio="factor",
    )
    # An original has a METIS of its own.
    if importlib.util.find_spec("pymetis") is not None or not companion.has_operator("metis"):
        define(
            f"metis({graph}, int num_partitions, Tensor? node_weight=None, "
            "Tensor? edge_weight=None, bool recursive=False) -> Tensor",
            _kernels.metis,
            ptr="rowptr",
        )


_define_reductions()
_define_products()
_define_points()
_define_samplers()

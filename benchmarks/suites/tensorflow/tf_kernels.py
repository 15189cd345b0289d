"""The stock TensorFlow kernels that sparsel_tensorflow overrides."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness.cases import Case, Group, Work
from benchmarks.harness.selection import Selection
from benchmarks.inputs.arrays import popular_ids, uniform
from benchmarks.inputs.graphs import Graph
from benchmarks.suites.tensorflow.contenders import FASTEST, case, kernel_call

_PRODUCTS = Group("Sparse times dense", (FASTEST,))
_GRADIENTS = Group("Its gradient for the dense operand", (FASTEST,))
_SEGMENTS = Group("Segment kernels and Unique", (FASTEST,), "operations")
_MAX_WORK = 10**8
_COMBINERS = ("Sum", "Mean", "SqrtN")


@dataclass(frozen=True)
class _Lookup:
    bags: int
    length: int
    rows: int
    width: int

    def __str__(self) -> str:
        return f"{self.bags * self.length:,} ids into {self.rows:,} x {self.width}"


_LOOKUPS = (
    _Lookup(256, 8, 1000, 16),
    _Lookup(4096, 20, 100_000, 64),
    _Lookup(16384, 32, 500_000, 32),
)


def cases(selection: Selection) -> Iterator[Case]:
    names = [*selection.catalogue.data_files, "powerlaw-1M", "mesh-1M"]
    for graph in selection.graphs(names):
        for width in selection.widths(graph, (16, 64), _MAX_WORK):
            for group, adjoint in ((_PRODUCTS, False), (_GRADIENTS, True)):
                prepare = partial(_product, graph, width, adjoint)
                operation = "adjoint_a" if adjoint else "product"
                yield case(group, operation, graph.name, prepare, f"width {width}")

    endings = ("", "Grad", "GradV2")
    ops = [f"SparseSegment{combiner}{ending}" for ending in endings for combiner in _COMBINERS]
    for lookup in _LOOKUPS[:1] if selection.quick else _LOOKUPS:
        for op in (*ops, "UnsortedSegmentSum", "Unique"):
            yield case(_SEGMENTS, op, "", partial(_segment_op, op, lookup), str(lookup))


def _product(graph: Graph, width: int, adjoint: bool, jit_compile: bool) -> Work:
    import tensorflow as tf

    indices = np.stack(graph.pattern().tocoo().coords, axis=1).astype(np.int64)
    dense = uniform(graph.rows if adjoint else graph.columns, width)
    shape = tf.constant([graph.rows, graph.columns], tf.int64)

    def multiply(indices: Any, values: Any, dense: Any) -> Any:
        return tf.raw_ops.SparseTensorDenseMatMul(
            a_indices=indices, a_values=values, a_shape=shape, b=dense, adjoint_a=adjoint
        )

    return kernel_call(multiply, jit_compile, indices, uniform(graph.entries, seed=1), dense)


def _segment_op(op: str, lookup: _Lookup, jit_compile: bool) -> Work:
    import tensorflow as tf

    ids = popular_ids(lookup.bags * lookup.length, lookup.rows)
    bags = np.repeat(np.arange(lookup.bags, dtype=np.int32), lookup.length)
    sizes: dict[str, int] = {}
    if op == "Unique":
        arrays = {"x": ids}
    elif op == "UnsortedSegmentSum":  # As an optimizer uses it, to merge a row's gradients.
        distinct, places = np.unique(ids, return_inverse=True)
        arrays = {"data": uniform(len(ids), lookup.width), "segment_ids": places}
        sizes["num_segments"] = len(distinct)
    elif "Grad" in op:
        arrays = {"grad": uniform(lookup.bags, lookup.width), "indices": ids, "segment_ids": bags}
        sizes["dense_output_dim0" if op.endswith("V2") else "output_dim0"] = lookup.rows
    else:
        arrays = {"data": uniform(lookup.rows, lookup.width), "indices": ids, "segment_ids": bags}

    def run(*tensors: Any) -> Any:
        return getattr(tf.raw_ops, op)(**dict(zip(arrays, tensors, strict=True)), **sizes)

    return kernel_call(run, jit_compile, *arrays.values())

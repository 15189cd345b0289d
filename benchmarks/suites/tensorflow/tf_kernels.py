"""The stock TensorFlow kernels that sparsel_tensorflow overrides."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness.cases import Case, Group, Work
from benchmarks.harness.selection import Selection
from benchmarks.inputs.arrays import kernel_call, popular_ids, uniform
from benchmarks.inputs.graphs import Graph
from benchmarks.suites.tensorflow.contenders import against_fastest, case

ORDER = 130
PAGE = "tensorflow"

_PRODUCTS = Group("TensorFlow: sparse times dense", (against_fastest(4),))
_GRADIENTS = Group("TensorFlow: its gradient for the dense operand", (against_fastest(),))
_SEGMENTS = Group("TensorFlow: segment kernels and Unique", (against_fastest(1),))
_MAX_WORK = 10**8
_COMBINERS = ("Sum", "Mean", "SqrtN")


@dataclass(frozen=True)
class _Batch:
    bags: int
    length: int
    rows: int
    width: int

    def __str__(self) -> str:
        return f"{self.bags * self.length} ids, {self.rows} x {self.width}"


_BATCHES = (_Batch(256, 8, 1000, 16), _Batch(4096, 20, 100_000, 64), _Batch(16384, 32, 500_000, 32))


def cases(selection: Selection) -> Iterator[Case]:
    names = [*selection.catalogue.data_files, "powerlaw-1M", "mesh-1M"]
    for graph in selection.graphs(names):
        for width in selection.widths(graph, (16, 64), _MAX_WORK):
            for group, adjoint in ((_PRODUCTS, False), (_GRADIENTS, True)):
                prepare = partial(_product, graph, width, adjoint)
                operation = "adjoint_a" if adjoint else "product"
                yield case(group, operation, graph.name, prepare, str(width))

    endings = ("", "Grad", "GradV2")
    ops = [f"SparseSegment{combiner}{ending}" for ending in endings for combiner in _COMBINERS]
    for batch in _BATCHES[:1] if selection.quick else _BATCHES:
        for op in (*ops, "UnsortedSegmentSum", "Unique"):
            yield case(_SEGMENTS, op, "", partial(_segment_op, op, batch), str(batch))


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


def _segment_op(op: str, batch: _Batch, jit_compile: bool) -> Work:
    import tensorflow as tf

    ids = popular_ids(batch.bags * batch.length, batch.rows)
    bags = np.repeat(np.arange(batch.bags, dtype=np.int32), batch.length)
    sizes: dict[str, int] = {}
    if op == "Unique":
        arrays = {"x": ids}
    elif op == "UnsortedSegmentSum":  # As an optimizer uses it, to merge a row's gradients.
        distinct, places = np.unique(ids, return_inverse=True)
        arrays = {"data": uniform(len(ids), batch.width), "segment_ids": places}
        sizes["num_segments"] = len(distinct)
    elif "Grad" in op:
        arrays = {"grad": uniform(batch.bags, batch.width), "indices": ids, "segment_ids": bags}
        sizes["dense_output_dim0" if op.endswith("V2") else "output_dim0"] = batch.rows
    else:
        arrays = {"data": uniform(batch.rows, batch.width), "indices": ids, "segment_ids": bags}

    def run(*tensors: Any) -> Any:
        return getattr(tf.raw_ops, op)(**dict(zip(arrays, tensors, strict=True)), **sizes)

    return kernel_call(run, jit_compile, *arrays.values())

"""The overridden kernels give what stock TensorFlow gives: values, gradients and errors."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.tensorflow.cpu.comparing import (
    FLOATS,
    Refusal,
    assert_close,
    assert_same_outcome,
    floats,
    outcome,
    served_by_us,
)

ENDINGS = ("", "WithNumSegments", "Grad", "GradV2")
SEGMENT_OPS = [f"SparseSegment{kind}{end}" for kind in ("Sum", "Mean", "SqrtN") for end in ENDINGS]
OPS = ["SparseTensorDenseMatMul", *SEGMENT_OPS, "UnsortedSegmentSum", "Unique"]
QUICK = settings(max_examples=40, phases=[Phase.generate])  # A smaller seed is no simpler case.
SEEDS = st.integers(0, 2**32)


def run_op(op, arguments):
    return getattr(tf.raw_ops, op)(**arguments)


class Draw:
    """Valid arguments of each operator. With `large`, of sizes that threads share."""

    def __init__(self, seed, large=False):
        self.random = np.random.default_rng(seed)
        self.dtype = "float32" if large else self.pick(FLOATS)
        self.entries = 70_000 if large else self.pick([9, 1024, 1500, 16_400])
        # Stock adds in one chain, whose error in float32 grows to a tenth of entries * epsilon.
        self.slack = 10 if self.dtype == "float32" and self.entries == 16_400 else 1
        sizes = [3, 3000] if large else [1, 5, 70]
        self.rows, self.segments = self.pick(sizes), self.pick(sizes)
        widths = [1, 2, 3, 8, 13, 16, 33] + [64, 67, 513] * (self.entries < 16_400)
        self.width = self.pick([17, 33]) if large else self.pick(widths)

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def ids(self, bound, dtype=None):
        return self.random.integers(0, bound, self.entries, dtype or self.pick(["int32", "int64"]))

    def values(self, *shape):
        """Half types get 1 and -1, whose sums are exact even where stock takes them in half."""
        if self.dtype in ("float16", "bfloat16"):
            return np.sign(floats(self.random, shape, self.dtype))
        return floats(self.random, shape, self.dtype)

    def dense(self, *outer):
        return self.values(*outer, *self.pick([[self.width]] * 3 + [[], [2, self.width]]))

    def arguments(self, op):
        if op in SEGMENT_OPS:
            return self._segments(op)
        return {"Unique": self._unique, "UnsortedSegmentSum": self._unsorted}.get(
            op, self._product
        )()

    def _product(self):
        dtype = self.pick(["int32", "int64"])
        indices = np.stack([self.ids(self.segments, dtype), self.ids(self.rows, dtype)], 1)
        if (key := self.pick([None, 0, 0, 1])) is not None:
            indices = indices[np.argsort(indices[:, key])]
        adjoint_a, adjoint_b = self.pick([False, True]), self.pick([False, True])
        b = self.values(self.segments if adjoint_a else self.rows, self.width)
        return {
            "a_indices": indices,
            "a_values": self.values(self.entries),
            "a_shape": np.array([self.segments, self.rows]),
            "b": b.T if adjoint_b else b,
            "adjoint_a": adjoint_a,
            "adjoint_b": adjoint_b,
        }

    def _segments(self, op):
        found = {"indices": self.ids(self.rows), "segment_ids": self.ids(self.segments)}
        if "Grad" not in op or self.pick([False, True]):
            found["segment_ids"].sort()
        if "Grad" in op:
            size = "dense_output_dim0" if op.endswith("V2") else "output_dim0"
            return {"grad": self.dense(self.segments), size: np.int32(self.rows), **found}
        if op.endswith("WithNumSegments"):
            found["num_segments"] = np.int32(self.segments)
        return {"data": self.dense(self.rows), **found}

    def _unsorted(self):
        ids = self.ids(self.segments + 2) - self.pick([2, 2, 3])
        ids = self.pick([ids, ids, ids.reshape(1, -1), ids.reshape(-1, 1, 1), ids[0]])
        count = self.pick([np.int32, np.int64])(self.segments)
        return {"data": self.dense(*ids.shape), "segment_ids": ids, "num_segments": count}

    def _unique(self):
        dtype = self.pick([np.int32, np.int64])
        limits = np.iinfo(dtype)
        low, high = self.pick([(0, 50), (-5000, 5000), (limits.min, limits.max)])
        pool = np.append(self.random.integers(low, high, self.entries, dtype), dtype([low, high]))
        return {
            "x": self.random.choice(pool, self.entries),
            "out_idx": self.pick([tf.int32, tf.int64]),
        }

    def spoil(self, arguments):
        """Changes one array: a bad or merely different id or size, or another shape."""
        name = self.pick(
            [n for n, a in arguments.items() if isinstance(a, np.ndarray | np.generic)]
        )
        array = np.array(arguments[name])
        if array.dtype.kind == "i" and self.pick([False, True, True]):
            at = self.random.integers(array.size)
            values = [-1, 0, array.flat[at] - 1, array.max() + 1, 100, np.iinfo(array.dtype).min]
            if array.size > 2 and name != "segment_ids":  # Others would be the size of the result.
                values += [np.iinfo(array.dtype).max, np.int64(2**32).astype(array.dtype)]
            if name == "a_shape":  # Stock TensorFlow aborts on a negative one.
                values = [value for value in values if value >= 0]
            array.flat[at] = self.pick(values)
        elif array.ndim:
            array = self.pick([array[1:], array[None], array[..., 1:], array[..., :0], array[0]])
        else:
            array = array[None]
        return {**arguments, name: array}


@pytest.mark.parametrize("op", OPS)
@QUICK
@given(seed=SEEDS)
def test_values(stock, op, seed):
    draw = Draw(seed)
    arguments = draw.arguments(op)
    expected = stock(outcome, run_op, op, arguments)
    assert not isinstance(expected, Refusal)
    with served_by_us() as served:
        assert_same_outcome(outcome(run_op, op, arguments), expected, draw.slack)
    assert served == {op} or draw.entries < 16_400 or arguments["segment_ids"].size == 1


@pytest.mark.parametrize("op", OPS)
def test_large_inputs_are_served_by_our_kernels(stock, op):
    for seed in range(8 if op in ("SparseTensorDenseMatMul", "Unique") else 3):
        draw = Draw(seed, large=True)
        draw.dense = lambda *outer, draw=draw: draw.values(*outer, draw.width)
        arguments = draw.arguments(op)
        with served_by_us() as served:
            actual = outcome(run_op, op, arguments)
        assert served == {op} or arguments["segment_ids"].size == 1
        assert_same_outcome(actual, stock(outcome, run_op, op, arguments))


@pytest.mark.parametrize("op", OPS)
@QUICK
@given(seed=SEEDS)
def test_errors(stock, op, seed):
    draw = Draw(seed)
    arguments = draw.spoil(draw.arguments(op))
    expected = stock(outcome, run_op, op, arguments)
    assert_same_outcome(outcome(run_op, op, arguments), expected, draw.slack)


@pytest.mark.parametrize("at", [0, 17_499, 17_500, 35_000, 69_999])
@pytest.mark.parametrize("bad", [-1, 0, 2999, 3000])
def test_one_segment_id_out_of_place_among_many(stock, at, bad):
    ids = np.arange(70_000) % 11
    segment_ids = np.arange(70_000) * 3000 // 70_000
    segment_ids[at] = bad
    data = np.ones((11, 8), np.float32)
    calls = {
        "SparseSegmentSumWithNumSegments": {
            "data": data,
            "indices": ids,
            "segment_ids": segment_ids,
            "num_segments": 3000,
        },
        "SparseTensorDenseMatMul": {
            "a_indices": np.stack([segment_ids, ids], 1),
            "a_values": np.ones(70_000, np.float32),
            "a_shape": [3000, 11],
            "b": data,
        },
    }
    for call in calls.items():
        assert_same_outcome(outcome(run_op, *call), stock(outcome, run_op, *call))


def gradients(op, arguments, in_graph, sparse_gradient):
    names = [name for name in ("a_values", "b", "data") if name in arguments]
    if sparse_gradient and op in SEGMENT_OPS:
        arguments = {**arguments, "sparse_gradient": True}

    def run(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            loss = tf.square(run_op(op, {**arguments, **dict(zip(names, inputs, strict=True))}))
        return [tf.convert_to_tensor(each) for each in tape.gradient(loss, inputs)]

    inputs = [tf.constant(arguments[name]) for name in names]
    return (tf.function(run, autograph=False) if in_graph else run)(*inputs)


@pytest.mark.parametrize("op", [op for op in OPS if "Grad" not in op and op != "Unique"])
def test_gradients_eagerly_and_in_graphs(stock, op):
    for seed in range(8):
        draw = Draw(seed)
        draw.dtype = "float64"
        call = (gradients, op, draw.arguments(op), seed < 2, seed % 2 == 1)
        assert_same_outcome(outcome(*call), stock(outcome, *call))


def test_graphs_use_our_kernels_forward_and_backward():
    draw = Draw(0, large=True)
    draw.dense = lambda *outer: draw.values(*outer, draw.width)
    with served_by_us() as served:
        gradients("SparseSegmentMean", draw.arguments("SparseSegmentMean"), True, False)
    assert {"SparseSegmentMean", "SparseSegmentMeanGrad"} <= served


@pytest.mark.parametrize(
    "op", ["SparseTensorDenseMatMul", "SparseSegmentMean", "UnsortedSegmentSum"]
)
def test_infinities_and_nans_spread_as_in_stock(stock, op):
    arguments = Draw(1, large=True).arguments(op)
    dense = arguments.get("b", arguments.get("data"))
    dense.flat[[0, 1, dense.size // 2]] = [np.inf, np.nan, -np.inf]
    assert_same_outcome(outcome(run_op, op, arguments), stock(outcome, run_op, op, arguments))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_types_are_summed_and_scaled_in_float(dtype):
    ones, zeros = tf.ones([40_000, 16], dtype), tf.zeros([40_000], tf.int32)
    assert_close(tf.math.unsorted_segment_sum(ones, zeros, 1), np.full((1, 16), 40_000), dtype)
    assert tf.reduce_all(tf.sparse.segment_sqrt_n(ones * 4, zeros, zeros) == 800)
    grad = tf.raw_ops.SparseSegmentMeanGrad(
        grad=ones[:1], indices=zeros, segment_ids=zeros, output_dim0=1
    )
    assert tf.reduce_all(grad == 1)
    row = tf.SparseTensor(np.zeros((40_000, 2)), ones[:, 0], [1, 1])
    assert_close(tf.sparse.sparse_dense_matmul(row, ones[:1]), np.full((1, 16), 40_000), dtype)


def test_the_gradient_of_no_entries_is_zero():
    """Stock TensorFlow leaves this result uninitialised."""
    none = tf.zeros([0], tf.int32)
    tf.ones([50, 4]) + 1  # Leaves memory of that size behind that is not zero.
    grad = tf.raw_ops.SparseSegmentSumGrad(
        grad=tf.ones([2, 4]), indices=none, segment_ids=none, output_dim0=50
    )
    assert_close(grad, np.zeros((50, 4)))


def test_a_negative_shape_is_an_error():
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"negative, but is \[-1, 2\]"):
        tf.raw_ops.SparseTensorDenseMatMul(
            a_indices=[[0, 0]], a_values=[1.0], a_shape=[-1, 2], b=tf.eye(2)
        )


def what_we_have_no_kernel_for():
    many_dimensions = tf.ones([2] + [1] * 20)
    matrix = tf.SparseTensor([[0, 1]], tf.constant([1j], tf.complex64), [2, 2])
    return (
        tf.unique(["b", "a", "b"]).idx,
        tf.math.unsorted_segment_sum([1, 2], [1, 1], 2),
        tf.math.unsorted_segment_sum([1.0, 2.0], tf.constant([1, 1], tf.int16), 2),
        tf.sparse.segment_sum(many_dimensions, [0, 1], [0, 0]),
        tf.math.imag(tf.sparse.sparse_dense_matmul(matrix, tf.eye(2, dtype=tf.complex64), True)),
    )


def test_other_dtypes_and_ranks_still_work(stock):
    expected = stock(outcome, what_we_have_no_kernel_for)
    assert not isinstance(expected, Refusal)
    assert_same_outcome(outcome(what_we_have_no_kernel_for), expected)

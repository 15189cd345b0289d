"""The operators that only move elements, whose results are exact."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from tests.tensorflow.device.case import CPU, DEVICE, VALUES, DeviceTestCase, evaluate, positional

ops = tf.raw_ops
INDICES = (np.int32, np.int64)
MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")

# Each takes a tensor of shape [2, 3, 4].
MOVES = {
    "BroadcastTo": lambda x: tf.broadcast_to(x[:, :1], [2, 2, 3, 4]),
    "Concat": lambda x: ops.Concat(concat_dim=1, values=[x, x[:, :0], x[:, 1:]]),
    "ConcatV2": lambda x: tf.concat([x, x[..., :0], x[..., 1:]], -1),
    "ConjugateTranspose": positional("ConjugateTranspose", perm=[1, 0, 2]),
    "ExpandDims": lambda x: tf.squeeze(tf.expand_dims(x, 1), 1),
    "Gather": positional("Gather", indices=[[1, 0], [1, 1]]),
    "GatherV2": lambda x: tf.gather(x, [3, 0, 3], axis=2),
    "Pack": lambda x: tf.stack([x, x[::-1], x], -2),
    "Pad": positional("Pad", paddings=[[0, 1], [2, 0], [1, 1]]),
    "PadV2": lambda x: ops.PadV2(
        input=x, paddings=[[1, 0], [0, 0], [0, 2]], constant_values=tf.stop_gradient(x[0, 0, 0])
    ),
    "Reshape": lambda x: tf.reshape(x, [tf.size(x) // tf.rank(x), tf.shape(x)[1]]),
    "ReverseV2": lambda x: tf.reverse(x, [0, -1]),
    "Slice": lambda x: tf.slice(x, [1, 0, 1], [1, -1, 2]),
    "Split": lambda x: tf.split(x, 2, -1),
    "SplitV": lambda x: tf.split(x, [1, 0, -1], 1),
    "StridedSlice": lambda x: x[-1, None, ..., ::-2],
    "Tile": lambda x: tf.tile(x, [2, 1, 2]),
    "Transpose": lambda x: tf.transpose(x, [2, 0, 1]),
    "Unpack": lambda x: tf.unstack(x, axis=1),
}


class MovesTest(DeviceTestCase):
    def assert_moves(self, function, *arrays):
        self.assert_agrees(function, *arrays, slack=0)

    def test_every_dtype(self):
        for (name, function), dtype in itertools.product(MOVES.items(), (*VALUES, tf.int32)):
            with self.about(name):
                self.assert_moves(function, self.array((2, 3, 4), dtype))

    def test_every_axis(self):
        for shape, axis in itertools.product([(2, 4, 2), (2, 0, 2)], range(-3, 3)):
            x = self.array(shape)
            for count in (1, 2):
                self.assert_moves(
                    lambda *xs, axis=axis: ops.Pack(values=xs, axis=axis), *[x] * count
                )
                split = positional("Split", num_split=count)
                self.assert_moves(split, np.int32(axis), x)
            self.assert_moves(
                lambda x, y, axis: ops.ConcatV2(values=[x, y], axis=axis), x, -x, np.int64(axis)
            )
            self.assert_agrees(positional("Unpack", num=shape[axis], axis=axis), x, gradient=False)
            self.assert_moves(positional("ReverseV2"), x, np.int64([axis]))

    def test_every_permutation(self):
        x = self.array((2, 1, 3, 4))
        for order in itertools.permutations(range(4)):
            self.assert_moves(positional("Transpose"), x, np.int64(order))

    def test_scalars(self):
        x, none = self.array(()), np.int32([])
        for name in ("Transpose", "ReverseV2", "Tile", "BroadcastTo"):
            self.assert_agrees(positional(name), x, none, gradient=False)
        self.assert_agrees(positional("Slice"), x, none, none, gradient=False)
        self.assert_agrees(positional("Pad"), x, none.reshape(0, 2), gradient=False)
        self.assert_moves(lambda x: tf.unstack(tf.stack([x, -x])), x)
        self.assert_moves(lambda x: x[None, ...], x)

    def test_empty_tensors(self):
        x, empty = self.array((2, 1)), self.array((2, 0))
        for index in INDICES:
            self.assert_moves(positional("Tile"), x, index([0, 2]))
            self.assert_moves(positional("Tile"), empty, index([2, 2]))
            self.assert_moves(positional("BroadcastTo"), x, index([2, 0]))
            self.assert_moves(positional("Slice"), x, index([2, 0]), index([-1, 1]))
            self.assert_moves(positional("Pad"), empty, index([[0, 1], [1, 1]]))
            self.assert_moves(positional("Transpose"), empty, index([1, 0]))

    def test_tiling_many_dimensions(self):
        multiples = np.int32([2, 1, 1, 3, 1, 1, 2, 2, 1, 1, 1, 1, 1, 1, 1, 2])
        x = self.array((2, 1, 2, 1, 1, 1, 2, 3, 1, 1, 1, 1, 1, 1, 2, 2))
        self.assert_agrees(positional("Tile"), x, multiples, gradient=False, slack=0)

    def test_random_strided_slices(self):
        for _ in range(150):
            x = self.array(self.random.integers(0, 12, self.random.integers(5)) % 7)
            entries = self.random.integers(1, 5)
            bounds = self.random.integers(-6, 7, (2, entries))
            strides = self.random.choice([1, 1, 1, 2, 3, -1, -2], entries)
            masks = {
                name: sum(int(self.random.random() < 0.2) << bit for bit in range(entries))
                for name in MASKS
            }
            function = positional("StridedSlice", **masks)
            with self.about(f"{masks} {bounds} {strides}"):
                try:
                    evaluate(CPU, function, [x, *bounds, strides])
                except tf.errors.InvalidArgumentError:
                    self.assert_refuses("slice|index", function, x, *bounds, strides)
                else:
                    self.assert_moves(function, x, *bounds, strides)

    def test_extreme_steps(self):
        x, most = self.array((3, 2)), 2**63 - 1
        for begin, end, step in ((-most, most, most), (most, -most, -most)):
            bounds = np.int64([[begin], [end], [step]])
            self.assert_agrees(positional("StridedSlice"), x, *bounds, gradient=False, slack=0)

    def test_gather(self):
        params = self.array((2, 3, 4, 2))
        cases = [(0, 0, ()), (0, 0, (0,)), (-1, 0, (2, 3)), (1, 1, (2,)), (1, 1, (2, 5))]
        cases += [(2, 1, (2, 2, 3)), (2, 2, (2, 3, 4)), (3, -1, (2, 3, 1))]
        for (axis, batch_dims, shape), index in itertools.product(cases, INDICES):
            ids = np.asarray(self.random.integers(0, params.shape[axis], shape, index))
            function = positional("GatherV2", axis=axis, batch_dims=batch_dims)
            with self.about(f"axis {axis}, batch_dims {batch_dims}"):
                self.assert_moves(function, params, ids)

    def test_bad_ids(self):
        for index, bad in itertools.product(INDICES, (3, -1)):
            gather = positional("GatherV2", axis=1)
            message = rf"is {bad}, outside \[0, 3\)"
            self.assert_refuses(message, gather, self.array((2, 3)), index([0, bad]))

    def test_sizes_that_overflow(self):
        huge = np.int64([2**62, 2**62])
        for name, sizes in (("Tile", huge), ("BroadcastTo", huge), ("Pad", np.stack([huge, huge]))):
            with pytest.raises(tf.errors.InvalidArgumentError, match="too large"):
                evaluate(DEVICE, positional(name), [self.array((1, 1)), sizes])

    def test_bad_arguments(self):
        slices = {"begin": [0], "end": [1], "strides": [1]}
        refusals = {
            "cannot broadcast": positional("BroadcastTo", shape=[2, 1]),
            "cannot join": lambda x: tf.concat([x, x[:, 1:]], 0),
            r"axis 2 is outside \[-2, 2\)": lambda x: tf.concat([x, x], 2),
            "cannot stack": lambda x: ops.Pack(values=[x, x[1:]]),
            "must be num": positional("Unpack", num=3),
            "no 2 equal parts": lambda x: tf.split(x, 2, 1),
            "must add up to 3": lambda x: tf.split(x, [1, 1], 1),
            "only one of size_splits": lambda x: tf.split(x, [-1, -1], 1),
            r"size_splits\[0\] is -2": lambda x: tf.split(x, [-2, 5], 1),
            r"begin\[1\] is 4": lambda x: tf.slice(x, [0, 4], [1, 0]),
            r"size\[1\] is 3": lambda x: tf.slice(x, [0, 1], [1, 3]),
            "begin must have 2": lambda x: tf.slice(x, [0], [1]),
            "must not be 0": lambda x: tf.strided_slice(x, [0], [1], [0]),
            "end must have 1": lambda x: tf.strided_slice(x, [0], [1, 1], [1]),
            "index 2 is outside": lambda x: x[2],
            "indexes 3 dimensions": lambda x: x[0, 0, 0],
            "the slice's shape": lambda x: ops.StridedSliceGrad(shape=[4, 3], dy=x, **slices),
            "perm must have 2": positional("Transpose", perm=[0]),
            "dimension 0 is named twice": positional("Transpose", perm=[0, 0]),
            "dimension 1 is named twice": positional("ReverseV2", axis=[1, -1]),
            "multiples must have 2": positional("Tile", multiples=[1]),
            r"multiples\[1\] must be >= 0": positional("Tile", multiples=[1, -1]),
            "paddings must have shape": positional("Pad", paddings=[[1, 1]]),
            "must not be negative": positional("Pad", paddings=[[1, 1], [0, -1]]),
            "constant_values": positional("PadV2", paddings=[[1, 1]] * 2, constant_values=[1.0]),
            "axis -3": positional("GatherV2", indices=[0], axis=-3),
            "batch_dims is 2": positional("GatherV2", indices=[0], axis=1, batch_dims=2),
            "must share 1": positional("GatherV2", indices=[0], axis=1, batch_dims=1),
            "one of the 1 batch": positional("GatherV2", indices=[0, 0], axis=0, batch_dims=1),
        }
        for message, function in refusals.items():
            with self.about(message):
                self.assert_refuses(message, function, self.array((2, 3)))


class IntegersTest(DeviceTestCase):
    def test_arithmetic_on_shapes_and_ids(self):
        functions = [
            lambda x: tf.range(x[0], x[1] + 9) // x[2] % x[1],
            lambda x: (tf.reduce_sum(x), tf.reduce_prod(x), tf.reduce_mean(x), tf.argmax(x)),
            lambda x: (tf.cumsum(x), tf.math.cumprod(x), x**2, x & 6 | x ^ 1),
            lambda x: tf.dynamic_stitch([[2, 0, 1]], [x]),
            lambda x: ops.ListDiff(x=x, y=x[:1]),
            lambda x: tf.where(x > 2, x, tf.fill(tf.shape(x, tf.int64), x[0])),
            lambda x: tf.where(tf.scatter_nd(x[:, None], x > 2, tf.constant([8], x.dtype))),
            lambda x: tf.tensor_scatter_nd_update(x, [[1]], x[:1]),
        ]
        for function, index in itertools.product(functions, INDICES):
            self.assert_agrees(function, index([5, 2, 3]))

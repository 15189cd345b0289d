import functools
import itertools

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager.context import context
from tensorflow.python.eager.execute import execute

from tests.tensorflow.device.case import (
    CPU,
    DEVICE,
    FLOATS,
    NUMBERS,
    VALUES,
    DeviceTestCase,
    evaluate,
    positional,
)

FLAGS = (False, True)
INDICES = (np.int32, np.int64)


class ClassesTest(DeviceTestCase):
    def test_softmax(self):
        for name, dtype in itertools.product(("Softmax", "LogSoftmax"), FLOATS):
            for shape in ((5,), (2, 3, 19), (0, 3)):
                self.assert_agrees(positional(name), self.array(shape, dtype), slack=4)
            self.assert_agrees(positional(name), self.array((3, 0), dtype), gradient=False)

    def test_softmax_of_extreme_logits(self):
        logits = np.float32([[1e30, 0, -1e30], [-np.inf, 1, 2], [np.inf, 1, 2], [np.nan, 1, 2]])
        for name in ("Softmax", "LogSoftmax"):
            self.assert_agrees(positional(name), logits, gradient=False)

    def test_cross_entropy(self):
        function = positional("SoftmaxCrossEntropyWithLogits")
        for dtype, rows in itertools.product(FLOATS, (4, 0)):
            labels = self.array((rows, 5), dtype, 0, 0.4)
            self.assert_agrees(function, self.array((rows, 5), dtype), labels, slack=2)
        for shapes in (((4, 5), (5,)), ((1, 5), (4, 1))):
            self.assert_agrees(function, *map(self.array, shapes), gradient=False)

    def test_sparse_cross_entropy(self):
        function = positional("SparseSoftmaxCrossEntropyWithLogits")
        for dtype, index, rows in itertools.product(FLOATS, INDICES, (6, 0)):
            labels = self.random.integers(0, 5, rows, index)
            self.assert_agrees(function, self.array((rows, 5), dtype), labels, slack=2)
        self.assert_agrees(function, np.float32([[-np.inf, 1, 2]]), np.int64([1]), gradient=False)

    def test_one_hot(self):
        for dtype, index in itertools.product(VALUES, INDICES):
            values = self.array(2, dtype)
            self.assert_agrees(positional("OneHot"), index([0, 2, -1, 3]), np.int32(3), *values)
        for shape, depth, axis in [((2, 3), 4, 0), ((2, 3), 4, 1), ((), 2, -1), ((2,), 0, 1)]:
            function = positional("OneHot", depth=depth, on_value=1.0, off_value=-1.0, axis=axis)
            self.assert_agrees(function, np.asarray(self.random.integers(0, 4, shape)))

    def test_in_top_k(self):
        scores = self.random.integers(0, 4, (12, 5)).astype(np.float32)
        scores[0, 1], scores[1, 2], scores[2, 3] = np.nan, np.inf, -np.inf
        for index, k in itertools.product(INDICES, (0, 1, 3, 9)):
            targets = index([0, 2, 1, -1, 5, *self.random.integers(0, 5, 7)])
            self.assert_agrees(positional("InTopKV2"), scores, targets, index(k))

    def test_bad_input(self):
        logits = self.array((2, 3))
        dense = positional("SoftmaxCrossEntropyWithLogits")
        sparse = positional("SparseSoftmaxCrossEntropyWithLogits")
        self.assert_refuses("scalar", positional("Softmax"), logits[0, 0])
        self.assert_refuses("do not broadcast", dense, logits, logits.T)
        self.assert_refuses("to a matrix", dense, logits[0], logits[0])
        for index, label in itertools.product(INDICES, (3, -1)):
            self.assert_refuses(
                rf"labels.* is {label}, outside \[0, 3\)", sparse, logits, index([0, label])
            )
        self.assert_refuses("for each row", sparse, logits, np.int32([0]))
        self.assert_refuses("must be a class", sparse, logits[:, :0], np.int32([0, 0]))
        self.assert_refuses("for each row", positional("InTopKV2", k=1), logits, np.int32([0]))
        for message, depth, axis in (("depth", -1, -1), ("axis", 2, 2), ("axis", 2, -2)):
            function = positional("OneHot", depth=depth, on_value=1.0, off_value=0.0, axis=axis)
            self.assert_refuses(message, function, np.int32([0]))


class BiasTest(DeviceTestCase):
    def test_every_dtype(self):
        for name, dtype in itertools.product(("BiasAdd", "BiasAddV1"), NUMBERS):
            self.assert_agrees(positional(name), self.array((3, 4), dtype), self.array(4, dtype))

    def test_both_layouts(self):
        shapes = [(3, 4), (2, 3, 4), (2, 3, 4, 5), (2, 3, 1, 4, 2), (0, 3, 2), (2, 0, 0)]
        for shape, (layout, axis) in itertools.product(shapes, (("NHWC", -1), ("NCHW", 1))):
            function = positional("BiasAdd", data_format=layout)
            self.assert_agrees(function, self.array(shape), self.array(shape[axis]))

    def test_bad_shapes(self):
        x = self.array((2, 3))
        self.assert_refuses("each of 3 channels", positional("BiasAdd"), x, x[:, 0])
        self.assert_refuses("each of 3 channels", positional("BiasAdd"), x, x[:1])
        self.assert_refuses("dimensions", positional("BiasAdd"), x[0], x[0])
        self.assert_refuses("dimensions", positional("BiasAddGrad"), x[0])


class BatchNormTest(DeviceTestCase):
    def inputs(self, shape, dtype=tf.float32):
        """With as many channels in the second dimension as in the last, for either layout."""
        parameters = [self.array(shape[-1]) for _ in range(3)]
        return self.array(shape, dtype), *parameters, self.array(shape[-1], low=0.5)

    def assert_normalizes(self, inputs, name="FusedBatchNormV3", **attributes):
        function = positional(name, epsilon=0.01, **attributes)
        with self.about(f"{name} {attributes}"):
            self.assert_agrees(lambda *inputs: function(*inputs)[:3], *inputs, gradient=False)
            self.assert_agrees(lambda *inputs: function(*inputs)[0], *inputs, slack=4)

    def test_layouts_and_modes(self):
        for layout, is_training in itertools.product(("NHWC", "NCHW", "NDHWC", "NCDHW"), FLAGS):
            inputs = self.inputs((2, 3, 2, 4, 3) if "D" in layout else (2, 3, 5, 3))
            self.assert_normalizes(inputs, data_format=layout, is_training=is_training)

    def test_versions_and_dtypes(self):
        versions = [("", tf.float32), *itertools.product(("V2", "V3"), FLOATS[:3])]
        for (version, dtype), is_training in itertools.product(versions, FLAGS):
            inputs = self.inputs((2, 3, 2, 3), dtype)
            self.assert_normalizes(inputs, f"FusedBatchNorm{version}", is_training=is_training)

    def test_running_moments(self):
        for shape, factor in itertools.product([(2, 3, 2, 3), (1, 1, 1, 1)], (0.25, 1.0)):
            self.assert_normalizes(self.inputs(shape), exponential_avg_factor=factor)

    def test_training_needs_no_running_moments(self):
        self.assert_normalizes([*self.inputs((2, 3, 2, 3))[:3], np.float32([]), np.float32([])])

    def test_an_empty_batch(self):
        for is_training in FLAGS:
            self.assert_normalizes(self.inputs((0, 3, 2, 3)), is_training=is_training)

    def test_bad_shapes(self):
        inputs = self.inputs((2, 3, 2, 3))
        function = positional("FusedBatchNormV3", is_training=False)
        self.assert_refuses("4 to 5 dimensions", function, inputs[0][0], *inputs[1:])
        for at, name in enumerate(("scale", "offset", "mean", "variance"), 1):
            self.assert_refuses(name, function, *inputs[:at], inputs[at][:2], *inputs[at + 1 :])
        x, scale = inputs[:2]
        gradient = positional("FusedBatchNormGradV3")
        self.assert_refuses("one shape", gradient, x[:1], x, scale, scale, scale, scale)
        self.assert_refuses("the mean", gradient, x, x, scale, scale[:2], scale, scale)


def fused_matmul(a, b, bias, fused_ops, transpose_b=False):
    """_FusedMatMul, which has no Python function."""
    attributes = {
        "T": a.dtype.as_datatype_enum,
        "transpose_a": False,
        "transpose_b": transpose_b,
        "num_args": 1,
        "fused_ops": fused_ops,
        "leakyrelu_alpha": 0.25,
    }
    flat = tuple(itertools.chain(*attributes.items()))
    return execute(b"_FusedMatMul", 1, [a, b, bias], flat, context())[0]


class MatMulTest(DeviceTestCase):
    def factors(self, a, b, transposes, dtype=tf.float32):
        arrays = self.array(a, dtype, -1, 1), self.array(b, dtype, -1, 1)
        return [
            x.swapaxes(-1, -2) if flag else x for x, flag in zip(arrays, transposes, strict=True)
        ]

    def test_matmul(self):
        for dtype, flags in itertools.product(FLOATS, itertools.product(FLAGS, FLAGS)):
            function = positional("MatMul", transpose_a=flags[0], transpose_b=flags[1])
            self.assert_agrees(function, *self.factors((3, 5), (5, 4), flags, dtype))

    def test_thin_and_empty_factors(self):
        for m, k, n in itertools.product((0, 1, 3), repeat=3):
            self.assert_agrees(positional("MatMul"), self.array((m, k)), self.array((k, n)))

    def test_batches(self):
        for dtype, version in itertools.product(FLOATS, ("", "V2", "V3")):

            def multiply(x, y, version=version):
                result_type = {"Tout": x.dtype} if version == "V3" else {}
                return positional(f"BatchMatMul{version}", **result_type)(x, y)

            self.assert_agrees(multiply, *self.factors((2, 3, 5), (2, 5, 4), [False] * 2, dtype))

    def test_batches_broadcast(self):
        batches = [((2, 1), (3,)), ((), (2,)), ((2, 3), ()), ((0,), (1,))]
        for (x, y), flags in itertools.product(batches, itertools.product(FLAGS, FLAGS)):
            function = positional("BatchMatMulV2", adj_x=flags[0], adj_y=flags[1])
            self.assert_agrees(function, *self.factors((*x, 3, 5), (*y, 5, 4), flags))

    def test_fused_with_bias_and_activation(self):
        activations = {
            None: tf.identity,
            "Elu": tf.nn.elu,
            "GeluApproximate": lambda x: tf.nn.gelu(x, approximate=True),
            "GeluExact": tf.nn.gelu,
            "LeakyRelu": lambda x: tf.nn.leaky_relu(x, 0.25),
            "Relu": tf.nn.relu,
            "Relu6": tf.nn.relu6,
            "Sigmoid": tf.sigmoid,
            "Tanh": tf.tanh,
        }
        for (name, activation), dtype in itertools.product(activations.items(), FLOATS[:3]):
            a, b, bias = (self.array(shape, dtype) for shape in ((6, 9), (4, 9), 4))
            fused_ops = ["BiasAdd", name] if name else ["BiasAdd"]
            with tf.device(DEVICE):
                ours = fused_matmul(*map(tf.constant, (a, b, bias)), fused_ops, transpose_b=True)
            with tf.device(CPU), self.about(name, a):
                a, b, bias = (x.astype(np.float32) for x in (a, b, bias))
                self.assert_close(ours, activation(tf.constant(a @ b.T + bias)))

    def test_bad_shapes(self):
        x = self.array((2, 2, 3))
        self.assert_refuses("do not fit", positional("MatMul"), x[0], x[0])
        self.assert_refuses("must be matrices", positional("MatMul", transpose_b=True), x, x)
        self.assert_refuses("leading", positional("BatchMatMul", adj_y=True), x, x[:1])
        self.assert_refuses("2-D", positional("BatchMatMulV2"), x, x[0, 0])
        self.assert_refuses("do not fit", positional("BatchMatMulV2"), x, self.array((3, 3, 2)))

    def test_bad_fusions(self):
        inputs = self.array((2, 2)), self.array((2, 2)), self.array(3)
        with pytest.raises(tf.errors.InvalidArgumentError, match="a row of 2"):
            evaluate(DEVICE, lambda *inputs: fused_matmul(*inputs, ["BiasAdd"]), inputs)
        for fused_ops in (["Relu"], ["BiasAdd", "Exp"], ["BiasAdd", "Relu", "Relu"]):
            with pytest.raises(tf.errors.UnimplementedError, match=", ".join(fused_ops)):
                evaluate(DEVICE, functools.partial(fused_matmul, fused_ops=fused_ops), inputs)

"""TensorFlow's sparse operators and our explicit ones, on the device."""

import functools
import itertools

import numpy as np
import tensorflow as tf

import sparsel_tensorflow
from tests.tensorflow.device.case import CPU, DEVICE, FLOATS, DeviceTestCase, positional

ID_TYPES = (np.int32, np.int64)
COMBINERS = ("SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN")
IDS, SEGMENTS = np.array([3, 0, 3, 5, 1, 1, 1]), np.array([0, 0, 0, 2, 3, 3, 3])
PLACES = np.array([[2, 1], [0, 3], [2, 1], [1, 0], [0, 0]])


def sparse_product(shape, **adjoints):
    operator = positional("SparseTensorDenseMatMul", **adjoints)
    return lambda places, values, dense: operator(places, values, shape, dense)


class SegmentsTest(DeviceTestCase):
    def test_reductions(self):
        id_types = itertools.cycle(itertools.product(ID_TYPES, repeat=2))
        for dtype, name in itertools.product(FLOATS, COMBINERS):
            ids, segments = map(np.ndarray.astype, (IDS, SEGMENTS), next(id_types))
            arrays = self.array([6, 2, 3], dtype), ids, segments
            self.assert_agrees(positional(name), *arrays)
            self.assert_agrees(positional(name, sparse_gradient=True), *arrays)
            self.assert_agrees(positional(f"{name}WithNumSegments", num_segments=6), *arrays)

    def test_nothing_to_reduce(self):
        for name in COMBINERS:
            arrays = self.array([6, 2]), IDS[:0], SEGMENTS[:0]
            self.assert_agrees(positional(name), *arrays, gradient=False)
            counted = positional(f"{name}WithNumSegments", num_segments=2)
            self.assert_agrees(counted, *arrays, gradient=False)
            with tf.device(DEVICE):  # The CPU's is uninitialised.
                self.assertAllEqual(positional(f"{name}Grad")(*arrays, 3), np.zeros([3, 2]))

    def test_sorted_and_unsorted_sums(self):
        for dtype, id_type in itertools.product(FLOATS, ID_TYPES):
            data = self.array([7, 3], dtype)
            self.assert_agrees(tf.math.segment_sum, data, SEGMENTS.astype(id_type))
            unsorted = functools.partial(tf.math.unsorted_segment_sum, num_segments=6)
            self.assert_agrees(unsorted, data, (IDS - 1).astype(id_type))
        self.assert_agrees(unsorted, self.array([2, 2, 3]), IDS[:4].reshape(2, 2))
        self.assert_agrees(tf.math.segment_sum, self.array([0, 3]), IDS[:0])

    def test_the_other_sorted_and_unsorted_reductions(self):
        for dtype, name in itertools.product(FLOATS, ("Mean", "Min", "Max", "Prod")):
            data = self.array([7, 2, 3], dtype)
            self.assert_agrees(positional(f"Segment{name}"), data, SEGMENTS, gradient=False)
            if name == "Mean":
                continue
            unsorted = positional(f"UnsortedSegment{name}", num_segments=6)
            if name != "Prod":  # An empty segment gives a number that depends on the dtype.
                data[0, 0] = [-np.inf, np.inf, 0]
                with tf.device(DEVICE):
                    ours = unsorted(data, IDS - 1)
                with tf.device(CPU):
                    self.assertAllEqual(ours, unsorted(data, IDS - 1))
            else:
                self.assert_agrees(unsorted, data, IDS - 1, gradient=False)

    def test_unique(self):
        for id_type, place_type, size in itertools.product(ID_TYPES, ID_TYPES, (0, 300)):
            ids = self.random.integers(-40, 40, size).astype(id_type)
            self.assert_agrees(functools.partial(tf.unique, out_idx=place_type), ids)

    def test_bad_arguments(self):
        data = self.array([6, 2])
        reduce, gradient = (
            positional("SparseSegmentSum"),
            positional("SparseSegmentMeanGrad", output_dim0=5),
        )
        self.assert_refuses("is 6, outside", reduce, data, IDS + 1, SEGMENTS)
        self.assert_refuses("is -1, outside", reduce, data, IDS - 1, SEGMENTS)
        self.assert_refuses("segment_ids", reduce, data, IDS, SEGMENTS[::-1])
        self.assert_refuses("segment_ids", reduce, data, IDS, SEGMENTS - 5)
        self.assert_refuses("segment_ids", reduce, data, IDS, SEGMENTS[1:])
        self.assert_refuses("is 5, outside", gradient, data, IDS, SEGMENTS)
        counted = positional("SparseSegmentSumWithNumSegments", num_segments=3)
        self.assert_refuses("segment_ids", counted, data, IDS, SEGMENTS)
        self.assert_refuses("segment_ids", tf.math.segment_sum, data, IDS[:6])
        self.assert_refuses("an id for each row", tf.math.segment_sum, data, SEGMENTS)
        unsorted = positional("UnsortedSegmentSum", num_segments=5)
        self.assert_refuses("is 5, outside", unsorted, data, IDS[:6])
        self.assert_refuses("ids", tf.unique, PLACES)


class ProductTest(DeviceTestCase):
    def test_with_either_adjoint(self):
        adjoints = itertools.product((False, True), repeat=2)
        for dtype, (adjoint_a, adjoint_b) in zip(FLOATS, adjoints, strict=True):
            dense = self.array([3 if adjoint_a else 4, 5], dtype)
            product = sparse_product([3, 4], adjoint_a=adjoint_a, adjoint_b=adjoint_b)
            places = PLACES.astype(ID_TYPES[adjoint_a])
            self.assert_agrees(
                product, places, self.array([5], dtype), dense.T if adjoint_b else dense, slack=2
            )
        self.assert_agrees(sparse_product([3, 4]), PLACES[:0], self.array([0]), self.array([4, 2]))

    def test_bad_arguments(self):
        arrays = PLACES, self.array([5]), self.array([4, 2])
        self.assert_refuses("is 2, outside", sparse_product([2, 4]), *arrays)
        self.assert_refuses("cannot multiply", sparse_product([3, 5]), *arrays)
        self.assert_refuses("must be matrices", sparse_product([3, 4, 1]), *arrays)


class ExplicitOperatorsTest(DeviceTestCase):
    def test_layer_norm(self):
        for dtype in FLOATS:
            arrays = [self.array(shape, dtype) for shape in ([2, 3, 13], [13], [13])]
            self.assert_agrees(sparsel_tensorflow.layer_norm, *arrays)
        self.assert_refuses(
            "gamma", sparsel_tensorflow.layer_norm, *map(self.array, ([2, 3], [2], [3]))
        )

    def test_interaction(self):
        interaction = sparsel_tensorflow.tensor_interaction
        for dtype, id_type in zip(FLOATS, ID_TYPES * 2, strict=True):
            x = self.array([3, 4, 5], dtype)
            self.assert_agrees(interaction, x)
            self.assert_agrees(interaction, x, np.array([4, 15, 4, 1], id_type))
        self.assert_refuses("is 16, outside", interaction, x, np.array([16]))

    def test_fused_matmul(self):
        for activation in (None, "relu", "relu6", "elu", "tanh", "sigmoid"):
            product = functools.partial(
                sparsel_tensorflow.fused_matmul, activation=activation, transpose_b=True
            )
            self.assert_agrees(product, *map(self.array, ([3, 4], [5, 4], [5])))
        for dtype in FLOATS:
            arrays = [self.array(shape, dtype, -1, 1) for shape in ([3, 4], [5, 4], [5])]
            self.assert_agrees(product, *arrays)

import itertools

import numpy as np
import tensorflow as tf

from tests.tensorflow.device.case import FLOATS, NUMBERS, VALUES, DeviceTestCase, positional

REDUCTIONS = ("Sum", "Mean", "Prod", "Max", "Min")


class ReductionsTest(DeviceTestCase):
    def test_every_dtype(self):
        for name, dtype in itertools.product(REDUCTIONS, NUMBERS):
            with self.about(name):
                x = self.array((2, 5, 3), dtype, -1.5, 1.5)
                self.assert_agrees(positional(name, axis=[0, -1]), x, slack=4)

    def test_every_set_of_axes(self):
        x = self.array((2, 3, 1, 5))
        for count in range(5):
            for axes in itertools.combinations(range(4), count):
                for name, index in (("Sum", np.int32), ("Max", np.int64)):
                    function = positional(name, keep_dims=count % 2 == 0)
                    self.assert_agrees(function, x, np.array(axes, index))

    def test_all_and_any(self):
        for name, shape, axis in itertools.product(
            ("All", "Any"), [(9, 2), (0, 2)], (0, 1, [0, 1])
        ):
            self.assert_agrees(positional(name, axis=axis), self.array(shape, tf.bool))

    def test_empty_and_scalar(self):
        for name, dtype in itertools.product(REDUCTIONS, (tf.float32, tf.int64)):
            for shape, axes in (((0, 3), [0]), ((0, 3), [1]), ((0, 0), [1]), ((), [])):
                with self.about(name):
                    x = self.array(shape, dtype)
                    self.assert_agrees(positional(name), x, np.int32(axes), gradient=False)

    def test_special_values(self):
        x = np.float32([[1, np.nan, 2], [np.inf, 1, -np.inf], [-np.inf, 0, 3]])
        for name, axis in itertools.product(REDUCTIONS, (0, 1)):
            with self.about(name):
                self.assert_agrees(positional(name, axis=axis), x, gradient=False)

    def test_half_types_are_summed_in_float(self):
        for function in (tf.reduce_sum, tf.reduce_mean, tf.nn.l2_loss):
            self.assert_agrees(function, np.ones(5000, np.float16), gradient=False, slack=0)

    def test_l2_loss(self):
        for dtype, shape in itertools.product(FLOATS, [(), (0,), (3, 7)]):
            self.assert_agrees(tf.nn.l2_loss, self.array(shape, dtype))

    def test_bad_axes(self):
        x = self.array((2, 3))
        self.assert_refuses(r"axis 2 is outside \[-2, 2\)", positional("Sum", axis=2), x)
        self.assert_refuses("axis -3", positional("Max", axis=[0, -3]), x)
        self.assert_refuses("reduced twice", positional("Mean", axis=[1, -1]), x)


class ExtremesTest(DeviceTestCase):
    def test_the_first_extreme(self):
        for name, dtype in itertools.product(("ArgMax", "ArgMin"), VALUES):
            x = self.random.integers(0, 2, (3, 5, 2)).astype(dtype.as_numpy_dtype)
            for axis, output_type in ((np.int32(1), tf.int32), (np.int64(-3), tf.int64)):
                self.assert_agrees(positional(name, output_type=output_type), x, axis)

    def test_nan_is_passed_over(self):
        x = np.float32([[np.nan, 1, 2], [2, np.nan, 1], [1, 2, np.nan], [np.nan] * 3])
        for name, axis in itertools.product(("ArgMax", "ArgMin"), (0, 1)):
            self.assert_agrees(positional(name, dimension=axis), x)

    def test_an_empty_result(self):
        function = positional("ArgMax", dimension=1, output_type=tf.int32)
        self.assert_agrees(function, self.array((0, 3)))

    def test_bad_axes(self):
        self.assert_refuses("is empty", positional("ArgMax", dimension=0), self.array((0, 3)))
        self.assert_refuses("outside", positional("ArgMin", dimension=2), self.array((2, 3)))
        self.assert_refuses("scalar", positional("ArgMin", dimension=[0]), self.array((2, 3)))


class ScansTest(DeviceTestCase):
    def test_every_attribute(self):
        flags = (False, True)
        for name, exclusive, reverse in itertools.product(("Cumsum", "Cumprod"), flags, flags):
            for shape, axis in (((2, 11, 3), 1), ((4, 1), -1), ((3, 0), 0)):
                function = positional(name, axis=axis, exclusive=exclusive, reverse=reverse)
                self.assert_agrees(function, self.array(shape, low=0.5, high=1.5))

    def test_every_dtype(self):
        for name, dtype in itertools.product(("Cumsum", "Cumprod"), FLOATS):
            self.assert_agrees(positional(name, axis=0), self.array(8, dtype, 0.7, 1.3), slack=2)

    def test_bad_axes(self):
        self.assert_refuses("outside", positional("Cumsum", axis=1), self.array(3))
        self.assert_refuses("scalar", positional("Cumsum", axis=[0]), self.array(3))

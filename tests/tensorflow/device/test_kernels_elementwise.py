import itertools

import numpy as np
import pytest
import tensorflow as tf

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

ops = tf.raw_ops
SPECIAL = np.array([0.0, -0.0, 1, -1, 0.5, 2.5, -3.5, 6, 100, -100, np.inf, -np.inf, np.nan])


def table(text, dtypes):
    return dict.fromkeys(text.split(), dtypes)


UNARY = {
    **table("Ceil Cos Elu Erf Erfc Exp Expm1 Floor IsFinite IsInf IsNan LeakyRelu", FLOATS),
    **table("Rint Sigmoid Sin Softplus Tanh", FLOATS),
    **table("Abs Neg Relu Relu6 Round Sign Square", NUMBERS),
    **table("OnesLike ZerosLike", VALUES),
    "LogicalNot": [tf.bool],
}
OF_POSITIVES = table("Inv Log Log1p Reciprocal Rsqrt Sqrt", FLOATS)
BINARY = {
    **table("Div DivNoNan MulNoNan Pow RealDiv", FLOATS),
    **table("Add AddV2 Maximum Minimum Mul SquaredDifference Sub", NUMBERS),
    **table("Greater GreaterEqual Less LessEqual", NUMBERS),
    **table("Equal NotEqual", VALUES),
    **table("LogicalAnd LogicalOr", [tf.bool]),
}
GRADIENTS = {
    **table("EluGrad LeakyReluGrad Relu6Grad ReluGrad SoftplusGrad", FLOATS),
    **table("InvGrad ReciprocalGrad RsqrtGrad SigmoidGrad SqrtGrad TanhGrad", FLOATS),
}


def each(operators):
    return [(name, dtype) for name, dtypes in operators.items() for dtype in dtypes]


class FunctionsTest(DeviceTestCase):
    def test_functions_of_one_operand(self):
        for operators, low, high in ((UNARY, -3, 7), (OF_POSITIVES, 0.3, 3)):
            for name, dtype in each(operators):
                with self.about(name):
                    self.assert_agrees(positional(name), self.array((3, 7), dtype, low, high))

    def test_functions_of_two_operands(self):
        for name, dtype in each(BINARY):
            x, y = self.array((2, 1, 9), dtype, 0.5, 2), self.array((2, 1), dtype, 0.5, 2)
            with self.about(name):
                self.assert_agrees(positional(name), x, y, slack=4)

    def test_special_values(self):
        x = SPECIAL.astype(np.float32)
        for name, dtypes in (UNARY | OF_POSITIVES).items():
            if tf.float32 in dtypes:
                with self.about(name):
                    self.assert_agrees(positional(name), x, gradient=False)
        pairs = np.meshgrid(x, x)
        for name, dtypes in (BINARY | GRADIENTS).items():
            if tf.float32 in dtypes:
                with self.about(name):
                    self.assert_agrees(positional(name), *pairs, gradient=False)

    def test_the_slope_of_leaky_relu(self):
        for alpha in (0.0, -0.5, 3.0):
            self.assert_agrees(positional("LeakyRelu", alpha=alpha), self.array(20))

    def test_copies(self):
        for name, dtype in each(table("DeepCopy Snapshot", VALUES)):
            self.assert_agrees(positional(name), self.array(5, dtype), gradient=False, slack=0)

    def test_large_integers_stay_exact(self):
        x = np.array([2**62 + 1, -(2**62) - 3, 2**53 + 1])
        for name in ("AddV2", "Sub", "Maximum", "Equal", "Less"):
            self.assert_agrees(positional(name), x, x[::-1] - 1)

    def test_random_broadcasts(self):
        for _ in range(40):
            sizes = self.random.choice(
                [0, 1, 2, 3, 17], self.random.integers(5), p=[0.04] + [0.24] * 4
            )
            shapes = [
                np.where(self.random.random(len(sizes)) < 0.4, 1, sizes)[self.random.integers(3) :]
                for _ in range(2)
            ]
            self.assert_agrees(tf.subtract, *map(self.array, shapes), slack=10)

    def test_an_input_that_is_needed_again_is_not_overwritten(self):
        @tf.function(autograph=False)
        def reuse(x):
            y = tf.exp(x)
            return tf.sin(y) * y + tf.add_n([y, y * 2, -y, y + 1, y, tf.cos(y)]), x

        self.assert_agrees(reuse, self.array(40), gradient=False)

    def test_tensors_of_unlike_shapes_may_differ(self):
        for name, shape in itertools.product(("Equal", "NotEqual"), [(4,), (3,), (2, 1)]):
            function = positional(name, incompatible_shape_error=False)
            self.assert_agrees(function, np.zeros((2, 3)), np.zeros(shape))

    def test_bad_shapes(self):
        x, y = self.array((2, 3)), self.array(4)
        for name in ("AddV2", "Equal", "Less", "ReluGrad", "TanhGrad"):
            self.assert_refuses(r"\[2, 3\] and \[4\]", positional(name), x, y)
        self.assert_refuses("one shape", positional("ReluGrad"), x, x[:1])
        self.assert_refuses("one shape", lambda *terms: ops.AddN(inputs=terms), x, x, x[:1])

    def test_more_than_sixteen_dimensions_are_refused(self):
        with pytest.raises(tf.errors.InvalidArgumentError, match="at most 16"):
            evaluate(DEVICE, tf.exp, [np.ones((1,) * 17)])


class ManyOperandsTest(DeviceTestCase):
    def test_add_n(self):
        for dtype, count in itertools.product(NUMBERS, (1, 2, 4, 5, 11)):
            terms = [self.array((2, 3), dtype) for _ in range(count)]
            self.assert_agrees(lambda *terms: ops.AddN(inputs=terms), *terms)

    def test_add_n_rounds_once(self):
        terms = [np.float16([2048])] + [np.float16([0.25])] * 8
        self.assert_agrees(lambda *terms: ops.AddN(inputs=terms), *terms, slack=0)

    def test_select(self):
        for dtype, shape in itertools.product(VALUES, [(), (3,), (3, 3, 2)]):
            choices = self.array((3, 3, 2), dtype), self.array((3, 3, 2), dtype)
            self.assert_agrees(positional("Select"), self.array(shape, tf.bool), *choices)

    def test_select_v2_broadcasts(self):
        for dtype in VALUES:
            choices = self.array((2, 1, 1), dtype), self.array(4, dtype)
            self.assert_agrees(tf.where, self.array((3, 1), tf.bool), *choices, slack=2)

    def test_what_is_not_selected_has_no_effect(self):
        self.assert_agrees(tf.where, np.isfinite(SPECIAL), SPECIAL, np.zeros(()), slack=0)

    def test_clip_by_value(self):
        for dtype, low, high in itertools.product(NUMBERS, [(), (9,)], [(), (9,)]):
            bounds = self.array(low, dtype, -1, 0), self.array(high, dtype, 0, 1)
            clip = positional("ClipByValue")
            self.assert_agrees(clip, self.array(9, dtype), *bounds, gradient=False, slack=0)
        self.assert_agrees(lambda x: tf.clip_by_value(x, -1, 1), self.array(9))

    def test_fill(self):
        for dtype, dims in itertools.product(
            VALUES, [np.int32([2, 3]), np.int64([0, 2]), np.int32([])]
        ):
            self.assert_agrees(positional("Fill"), dims, self.array((), dtype))

    def test_bad_shapes(self):
        x, flags = self.array((2, 3)), self.array(3, tf.bool)
        self.assert_refuses("cannot choose", positional("Select"), flags, x, x)
        self.assert_refuses("one shape", positional("Select"), flags[:2], x, x[:, :2])
        self.assert_refuses("do not broadcast", tf.where, flags, x, x.T)
        self.assert_refuses("a bound must be", positional("ClipByValue"), x, x[0], x)
        self.assert_refuses("negative size", positional("Fill"), np.int32([2, -1]), x[0, 0])
        self.assert_refuses("too large", positional("Fill"), np.int64([2**40] * 2), x[0, 0])
        self.assert_refuses("must be a vector", positional("Fill"), np.int32([[2]]), x[0, 0])
        self.assert_refuses("must be a scalar", positional("Fill"), np.int32([2]), x[0])


class CastTest(DeviceTestCase):
    def assert_casts(self, x, dtype, truncate):
        cast = positional("Cast", DstT=dtype, Truncate=truncate)
        (ours,), (theirs,) = (evaluate(device, cast, [x])[0] for device in (DEVICE, CPU))
        with self.about(f"to {dtype.name} from", x):
            self.assert_close(ours, theirs, slack=0)

    def test_every_pair_of_dtypes(self):
        for source, target in itertools.product((*VALUES, tf.int32), repeat=2):
            self.assert_casts(self.array((3, 7), source, -9, 9), target, truncate=False)

    def test_truncation_and_special_values(self):
        x = np.concatenate([SPECIAL, [1e-6, 7e4, 1e30], self.array(20, tf.float64)])
        for source, target in itertools.product((np.float32, np.float64), (*FLOATS, tf.bool)):
            for truncate in (False, True):
                self.assert_casts(x.astype(source), target, truncate)

    def test_gradient(self):
        self.assert_agrees(lambda x: tf.cast(x, tf.float64), self.array(5))

    def test_empty(self):
        for source, target in itertools.permutations((tf.float32, tf.int32, tf.float16), 2):
            self.assert_casts(self.array((0, 2), source), target, truncate=True)

    def test_the_bits_of_a_float(self):
        self.assert_agrees(lambda x: tf.bitcast(x, tf.int32), SPECIAL.astype(np.float32))

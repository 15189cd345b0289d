import itertools
from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from absl.testing import parameterized

DEVICES = ("/SPARSEL:0", "/CPU:0")
FLOATS = (tf.float32, tf.float16, tf.bfloat16, tf.float64)
UPDATES = ("update", "add", "sub", "mul", "div", "min", "max")


def numbers(shape, dtype, seed=0):
    """Powers of two, so that no order of rounding matters."""
    with tf.device("/CPU:0"):
        return tf.cast(2 ** np.random.default_rng(seed).integers(0, 3, shape), dtype)


class VariablesTest(tf.test.TestCase, parameterized.TestCase):
    test_session = None  # It is no test, and would be reported as a skipped one.

    def assert_agree(self, start, use):
        """`use` takes a variable, and may return something."""
        outcomes = []
        for device in DEVICES:
            with tf.device(device):
                variable = tf.Variable(start)
                self.assertEndsWith(variable.device, device[1:])
                outcomes.append([each.numpy() for each in tf.nest.flatten(use(variable) or [])])
                outcomes[-1].append(variable.numpy())
        for found, expected in zip(*outcomes, strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)

    def assert_refused(self, start, use, devices=DEVICES):
        for device in devices:
            with tf.device(device):
                variable = tf.Variable(start, shape=tf.TensorShape(None))
                with pytest.raises(tf.errors.InvalidArgumentError):
                    use(variable)
                if device != "/CPU:0":  # The CPU's kernels may stop halfway.
                    self.assertAllEqual(variable, start)
                    self.assertAllEqual(variable.assign_add(start), 2 * start)

    @parameterized.parameters(*FLOATS, tf.int64, tf.uint8, tf.complex64)
    def test_whole_updates(self, dtype):
        for shape in ((), (0, 3), (5, 67)):
            value = numbers(shape, dtype, 1)

            def use(variable, value=value):
                before = variable.read_value()
                variable.assign_add(value).assign_add(value).assign_sub(value)
                changed = variable.read_value()
                variable.assign(value).assign_add(variable)
                return before, changed, value

            self.assert_agree(numbers(shape, dtype), use)

    @parameterized.parameters(*FLOATS, tf.int64, tf.bool, tf.int8)
    def test_gather(self, dtype):
        cases = [(2, 0), ([], 0), ([[3, 0], [3, 1]], 0), ([[2], [0], [1], [1]], 1), ([2] * 4, 1)]

        def use(variable):
            return [
                tf.raw_ops.ResourceGather(
                    resource=variable.handle,
                    indices=tf.constant(ids, id_dtype),
                    dtype=dtype,
                    batch_dims=batch_dims,
                )
                for (ids, batch_dims), id_dtype in itertools.product(cases, (tf.int32, tf.int64))
            ]

        self.assert_agree(numbers((4, 3, 5), dtype), use)

    def test_gradient_of_gather(self):
        def use(variable):
            with tf.GradientTape() as tape:
                loss = tf.square(tf.gather(variable, [[1, 1], [3, 0]]))
            return [tf.convert_to_tensor(tape.gradient(loss, variable))]

        self.assert_agree(numbers((4, 3), tf.float32), use)

    @parameterized.product(update=UPDATES, dtype=(*FLOATS, tf.int64, tf.int16))
    def test_scatter(self, update, dtype):
        scatter = getattr(tf.raw_ops, "ResourceScatter" + update.title())
        cases = [([[4, 1], [4, 0]], (2, 2, 3, 2)), (2, (3, 2)), ([1, 3, 1], ()), ([], (0, 3, 2))]

        def use(variable):
            before = variable.read_value()
            for (ids, shape), id_dtype in zip(cases, itertools.cycle((tf.int32, tf.int64))):
                indices, updates = tf.constant(ids, id_dtype), numbers(shape, dtype, 1)
                scatter(resource=variable.handle, indices=indices, updates=updates)
            return [before]

        self.assert_agree(numbers((5, 3, 2), dtype), use)

    @parameterized.product(bad=(-1, 5, 1 << 30), id_dtype=(tf.int32, tf.int64))
    def test_bad_ids(self, bad, id_dtype):
        start, ids = np.ones((5, 2), np.float32), tf.constant([0, bad], id_dtype)
        change = tf.IndexedSlices(tf.ones([2, 2]), ids)
        self.assert_refused(start, lambda variable: variable.sparse_read(ids))
        self.assert_refused(start, lambda variable: variable.scatter_add(change))
        self.assert_refused(
            start, lambda variable: variable.scatter_nd_add(ids[:, None], start[:2])
        )

    def test_bad_shapes_and_dtypes(self):
        start = np.ones((5, 2), np.float32)
        for use in (
            lambda variable: variable.assign_add([1.0, 2.0]),
            lambda variable: variable.scatter_add(tf.IndexedSlices(tf.ones([3, 2]), [0, 1])),
            lambda variable: tf.raw_ops.ResourceScatterAdd(
                resource=variable.handle, indices=[0], updates=tf.ones([1, 2], tf.float64)
            ),
        ):
            self.assert_refused(start, use)
        # The CPU's kernel lets this one pass.
        wide = tf.IndexedSlices(tf.ones([2, 3]), [0, 1])
        self.assert_refused(start, lambda variable: variable.scatter_add(wide), DEVICES[:1])

    def test_a_variable_without_a_value(self):
        handle = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[2], shared_name="unset")
        with pytest.raises(tf.errors.FailedPreconditionError, match="unset"):
            tf.raw_ops.ResourceGather(resource=handle, indices=[0], dtype=tf.float32)

    def test_operators_that_run_on_a_copy(self):
        def use(variable):
            velocity = tf.Variable(tf.ones_like(variable))
            variable[1, ::2].assign([7.0, 8.0])
            variable.scatter_nd_sub([[0, 1]], [3.0])
            for _ in range(2):
                tf.raw_ops.ResourceApplyKerasMomentum(
                    var=variable.handle, accum=velocity.handle, lr=0.5, grad=variable, momentum=0.25
                )
            state = tf.Variable(np.array([1, 0, 7]))
            skip = partial(tf.raw_ops.RngReadAndSkip, resource=state.handle, alg=1)
            draws = [skip(delta=np.uint64(3)), skip(delta=np.uint64(5))]
            return variable.gather_nd([[1, 2]]), velocity, draws

        self.assert_agree(numbers((2, 3), tf.float32), use)

    @parameterized.parameters(*FLOATS)
    def test_reference_variables(self, dtype):
        value = numbers((3, 2), dtype).numpy()
        config = tf.compat.v1.ConfigProto(allow_soft_placement=False)
        with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
            with tf.device("/SPARSEL:0"):
                given = tf.compat.v1.placeholder(dtype)
                variable = tf.raw_ops.VariableV2(shape=[3, 2], dtype=dtype)
                first = tf.raw_ops.Assign(ref=variable, value=given, validate_shape=False)
                doubled = tf.raw_ops.Assign(ref=variable, value=variable + variable)
                misfit = tf.raw_ops.Assign(ref=variable, value=given, use_locking=False)
                added = tf.raw_ops.AssignAdd(ref=variable, value=given)
                taken = tf.raw_ops.AssignSub(ref=variable, value=given, use_locking=True)
            with pytest.raises(tf.errors.FailedPreconditionError):
                session.run(added, {given: value})
            session.run(first, {given: value})
            session.run(doubled)
            with pytest.raises(tf.errors.InvalidArgumentError):
                session.run(misfit, {given: value[:1]})
            self.assertAllEqual(session.run(variable), value + value)
            self.assertAllEqual(session.run(added, {given: value}), 3 * value)
            self.assertAllEqual(session.run(taken, {given: value}), 2 * value)
            with pytest.raises(tf.errors.InvalidArgumentError):
                session.run(added, {given: value[:1]})

    def test_the_form_that_grappler_gives_a_sum_in_a_large_model(self):
        @tf.function
        def add(x, y):
            total = tf.raw_ops.TemporaryVariable(shape=x.shape, dtype=x.dtype, var_name="total")
            total = tf.raw_ops.AssignAdd(ref=tf.raw_ops.Assign(ref=total, value=x), value=y)
            return tf.raw_ops.DestroyTemporaryVariable(ref=total, var_name="total")

        with tf.device("/SPARSEL:0"):
            x = tf.constant([1.0, 2.0])
            self.assertAllEqual([add(x, x * 2), x], [[3, 6], [1, 2]])

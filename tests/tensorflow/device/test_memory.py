import numpy as np
import pytest
import tensorflow as tf

DEVICE = "SPARSEL:0"
MEBIBYTE = 1 << 20


def test_statistics_count_tensors():
    before = tf.config.experimental.get_memory_info(DEVICE)["current"]
    tf.config.experimental.reset_memory_stats(DEVICE)
    tensor = tf.fill([MEBIBYTE], 1.0)
    assert tf.config.experimental.get_memory_info(DEVICE)["current"] >= before + 4 * MEBIBYTE
    del tensor
    after = tf.config.experimental.get_memory_info(DEVICE)
    assert after["current"] < before + MEBIBYTE
    assert after["peak"] >= before + 4 * MEBIBYTE


@pytest.mark.parametrize("wrap", [lambda function: function, tf.function])
@pytest.mark.parametrize("side", [1 << 15, 1 << 20])
def test_a_tensor_larger_than_the_device_is_refused(wrap, side):
    weight = tf.Variable([1.0, 2.0])
    column = tf.ones([side, 1])

    @wrap
    def step(column):
        weight.assign_add(tf.reduce_sum(tf.tanh(column + tf.transpose(column)), axis=0)[:2])

    with pytest.raises(tf.errors.ResourceExhaustedError, match="OOM when allocating"):
        step(column)
    assert weight.numpy().tolist() == [1, 2]
    step(tf.zeros([2, 1]))
    assert weight.assign_add([1.0, 1.0]).numpy().tolist() == [2, 3]


def test_a_full_device_refuses_an_update_and_recovers():
    """TensorFlow's allocator waits ten seconds for memory before it gives up."""
    table = tf.Variable(tf.ones([150, MEBIBYTE]))
    earlier = table.read_value()  # An update must leave it as it is, and there is no room for both.
    change = tf.IndexedSlices(tf.ones([1, MEBIBYTE]), tf.constant([3]))
    with pytest.raises(tf.errors.ResourceExhaustedError):
        table.scatter_add(change)
    del earlier
    table.scatter_add(change)
    np.testing.assert_array_equal(tf.gather(table, [2, 3])[:, -1], [1, 2])

"""What TensorFlow and Keras compose of the kernels that we override, for half types."""

import functools

import keras
import numpy as np
import tensorflow as tf

from tests.tensorflow.cpu.comparing import TOLERANCES

# Entries, width and segments, on both sides of each threshold in kernels/stock.cpp.
SIZES = [(200, 32, 2), (300, 1, 900), (1024, 32, 3072), (3000, 3, 2), (17_000, 2, 60_000)]


def gradient(function):
    def run(data, ids, segments):
        with tf.GradientTape() as tape:
            tape.watch(data)
            out = function(data, ids, segments)
        return tf.convert_to_tensor(tape.gradient(out, data))

    return run


def sparse_segment(name, is_counted=False, **options):
    def run(data, ids, segments):
        count = segments if is_counted else None
        return getattr(tf.sparse, name)(data, ids[::-1], ids, count, **options)

    return run


def one_hot(data, ids, segments):
    """The matrix that sums the rows of `data` by id."""
    places = np.stack([ids, np.arange(len(ids))], 1)
    return tf.SparseTensor(places, tf.ones(len(ids), data.dtype), [segments, len(ids)])


def normalized_product(data, ids, segments):
    product = functools.partial(tf.sparse.sparse_dense_matmul, one_hot(data, ids, segments))
    return product(data) / tf.maximum(product(tf.ones_like(data[:, :1])), 1)


def lookup(combiner, is_weighted):
    def run(data, ids, segments):
        weights = one_hot(data, ids, segments)
        rows = weights.with_values(weights.indices[:, 1] % 50)
        return tf.nn.embedding_lookup_sparse(
            data, rows, weights if is_weighted else None, combiner=combiner
        )

    return run


def keras_mean(data, ids, segments):
    sums, counts = (keras.ops.segment_sum(x, ids, segments) for x in (data, data[:, :1] ** 0))
    return sums / tf.maximum(counts, 1)


def ragged_mean(data, ids, _):
    return tf.reduce_mean(tf.RaggedTensor.from_value_rowids(data, ids), 1)


def gather_mean(data, ids, _):
    return tf.gather(data, ids) / 1024


FORMULAS = {
    "mean": tf.math.unsorted_segment_mean,
    "sqrt_n": tf.math.unsorted_segment_sqrt_n,
    "mean's gradient": gradient(tf.math.unsorted_segment_mean),
    "max's gradient": gradient(tf.math.unsorted_segment_max),
    "gather's gradient": gradient(gather_mean),
    "ragged mean": ragged_mean,
    "Keras's mean": keras_mean,
    "normalized product": normalized_product,
    "product's gradient": gradient(normalized_product),
    "lookup": lookup("sqrtn", False),
    "weighted lookup": lookup("mean", True),
    "lookup's gradient": gradient(lookup("mean", False)),
}
for _name in ("segment_sum", "segment_mean", "segment_sqrt_n"):
    FORMULAS[f"sparse {_name}"] = sparse_segment(_name)
    FORMULAS[f"counted {_name}"] = sparse_segment(_name, is_counted=True)
    FORMULAS[f"{_name}'s gradient"] = gradient(sparse_segment(_name))
    FORMULAS[f"{_name}'s slices"] = gradient(sparse_segment(_name, sparse_gradient=True))


def results(dtype, entries, width, segments, names=FORMULAS):
    """Of two long segments, whose values every dtype holds exactly."""
    values = np.random.default_rng(0).integers(2, 5, (entries, width)) / 4
    data = tf.constant(values.astype(tf.as_dtype(dtype).as_numpy_dtype))
    ids = (np.arange(entries) >= entries * 0.95).astype(np.int64)
    return {name: FORMULAS[name](data, ids, segments).numpy().astype(float) for name in names}


def wrong_ones(dtype, found, exact, stock):
    """The formulas whose result is neither the exact one nor stock TensorFlow's."""
    is_close = functools.partial(np.allclose, rtol=TOLERANCES[dtype], atol=2**-24)
    return [
        name
        for name, result in found.items()
        if not is_close(result, exact[name]) and not is_close(result, stock[name])
    ]

"""Brings a batch of bags, in any of its forms, into the one that the operators take."""

from typing import Any, NamedTuple

import tensorflow as tf


class Batch(NamedTuple):
    """The operators' `ids`, `offsets` and `weights`, which is empty if none were given."""

    ids: tf.Tensor
    offsets: tf.Tensor
    factors: tf.Tensor


def batch_of(ids: Any, weights: Any, features: int) -> Batch:
    ids, lengths = _packed(ids, features, tf.int64)
    if weights is None:
        factors = tf.zeros([0])
    else:
        factors, their_lengths = _packed(weights, features, tf.float32)
        tf.debugging.assert_equal(lengths, their_lengths, "weights must be shaped as ids are")
    return Batch(ids, tf.pad(tf.cumsum(tf.reshape(lengths, [-1])), [[1, 0]]), factors)


def _packed(batch: Any, features: int, dtype: tf.DType) -> tuple[tf.Tensor, tf.Tensor]:
    """All values, feature by feature, and the length of each bag as [features, batch]."""
    if not isinstance(batch, list | tuple):
        return _packed_tensor(_converted(batch, dtype), features)
    if len(batch) != features:
        raise ValueError(f"there are {features} features, but the batch is a list of {len(batch)}")
    values, lengths = zip(*map(_flattened, batch), strict=True)
    # Stacking is also what refuses features that differ in their number of bags.
    return tf.concat([_converted(each, dtype) for each in values], 0), tf.stack(lengths)


def _converted(values: Any, dtype: tf.DType) -> tf.Tensor:
    values = tf.convert_to_tensor(values)
    if dtype.is_integer and not values.dtype.is_integer:
        raise TypeError(
            f"ids must be integers, but are {values.dtype.name}. Give keras.Input an integer dtype."
        )
    return tf.cast(values, dtype)


def _packed_tensor(values: tf.Tensor, features: int) -> tuple[tf.Tensor, tf.Tensor]:
    if values.shape.rank not in (2, 3) or values.shape[1] not in (features, None):
        raise ValueError(
            f"one tensor for all features must be [batch, {features}] or [batch, {features}, ids "
            f"in a bag], but has shape {values.shape}"
        )
    if values.shape.rank == 2:
        values = values[:, :, None]
    values = tf.ensure_shape(values, [None, features, None])
    batch, _, length = tf.unstack(tf.shape(values, tf.int64))
    by_feature = tf.reshape(tf.transpose(values, [1, 0, 2]), [-1])
    return by_feature, tf.fill([features, batch], length)


def _flattened(bags: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """One feature's values, and the length of each of its bags."""
    if not isinstance(bags, tf.SparseTensor | tf.RaggedTensor):
        bags = tf.convert_to_tensor(bags)
        if bags.shape.rank == 1:
            bags = bags[:, None]
    if bags.shape.rank != 2:
        raise ValueError(
            f"a feature must be [batch] or [batch, ids in a bag], but has shape {bags.shape}"
        )
    if isinstance(bags, tf.SparseTensor):
        # This checks that the rows are in order and in range.
        bags = tf.RaggedTensor.from_value_rowids(
            bags.values, bags.indices[:, 0], bags.dense_shape[0]
        )
    if isinstance(bags, tf.RaggedTensor):
        return bags.values, tf.cast(bags.row_lengths(), tf.int64)
    batch, length = tf.unstack(tf.shape(bags, tf.int64))
    return tf.reshape(bags, [-1]), tf.fill([batch], length)

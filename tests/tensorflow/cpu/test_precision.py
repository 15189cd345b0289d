"""A change of precision covers the whole formula."""

import numpy as np
import pytest
import tensorflow as tf

from tests.tensorflow.cpu import formulas
from tests.tensorflow.cpu.comparing import served_by_us
from tests.tensorflow.cpu.test_stock_kernels import OPS


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_what_is_composed_of_our_kernels_is_exact_or_as_in_stock(stock, dtype):
    with served_by_us() as served:
        found = {sizes: formulas.results(dtype, *sizes) for sizes in formulas.SIZES}
    for sizes, results in found.items():
        exact, theirs = (stock(formulas.results, each, *sizes) for each in ("float64", dtype))
        assert not formulas.wrong_ones(dtype, results, exact, theirs), sizes
    assert served >= set(OPS)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(("entries", "segments"), [(1024, 3072), (4096, 10_000), (70_000, 2)])
def test_the_mean_of_ones_is_one(dtype, entries, segments):
    ones, ids = tf.ones([entries, 32], dtype), tf.zeros([entries], tf.int32)
    mean = tf.math.unsorted_segment_mean(ones, ids, segments)
    np.testing.assert_array_equal(mean[0].numpy().astype(float), np.ones(32))

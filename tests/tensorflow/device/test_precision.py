"""On the device too, a change of precision covers the whole formula."""

import pytest
import tensorflow as tf

from tests.tensorflow.cpu import formulas

pytestmark = pytest.mark.usefixtures("soft_placement")


def test_what_is_composed_of_its_kernels_is_exact_or_as_in_stock(stock):
    beyond_float16 = (70_000, 2, 3, ["mean", "sqrt_n", "ragged mean"])
    for sizes in (*formulas.SIZES[1:4], beyond_float16):
        exact = stock(formulas.results, "float64", *sizes)
        for dtype in ("float16", "bfloat16"):
            with tf.device("/SPARSEL:0"):
                found = formulas.results(dtype, *sizes)
            theirs = stock(formulas.results, dtype, *sizes)
            assert not formulas.wrong_ones(dtype, found, exact, theirs), (dtype, sizes)

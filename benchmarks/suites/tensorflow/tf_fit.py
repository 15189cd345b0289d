"""A step of Keras's `fit` with one large Embedding, under four optimizers."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness.cases import Case, Group
from benchmarks.harness.selection import Selection
from benchmarks.suites.tensorflow import models
from benchmarks.suites.tensorflow.contenders import against_fastest

ORDER = 133
PAGE = "tensorflow-rewrites"

_ROWS = Group("TensorFlow: a step of Keras fit, SGD and Adagrad", (against_fastest(8),), "list")
_TABLE = Group("TensorFlow: a step of Keras fit, Adam and RMSprop", (against_fastest(3),), "list")
_GROUPS = {"SGD": _ROWS, "Adagrad": _ROWS, "Adam": _TABLE, "RMSprop": _TABLE}


def cases(selection: Selection) -> Iterator[Case]:
    rows, width, batch, bag = (100, 8, 16, 3) if selection.quick else (500_000, 64, 2048, 20)
    data = f"{rows:,} x {width}, {batch:,} bags of {bag}"
    for optimizer, group in _GROUPS.items():
        fit = partial(models.embedding_fit, rows, width, batch, bag, optimizer)
        yield models.training_case(group, optimizer, data, fit)

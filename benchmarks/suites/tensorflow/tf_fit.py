"""A step of Keras's `fit` with one large Embedding, under four optimizers."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness.cases import Case, Group
from benchmarks.harness.selection import Selection
from benchmarks.suites.tensorflow import models
from benchmarks.suites.tensorflow.contenders import FASTEST

_GROUP = Group("Step of Keras fit, one large Embedding", (FASTEST,), "list")


def cases(selection: Selection) -> Iterator[Case]:
    rows, width, batch, bag = (100, 8, 16, 3) if selection.quick else (500_000, 64, 2048, 20)
    data = f"{rows:,} x {width}, {batch:,} bags of {bag}"
    for optimizer in ("SGD", "Adagrad", "Adam", "RMSprop"):
        fit = partial(models.embedding_fit, rows, width, batch, bag, optimizer)
        yield models.training_case(_GROUP, optimizer, data, fit)

"""Steps of whole Keras models: DLRM, and a dense one that no rewrite applies to."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness.cases import Case, Comparison, Contender, Group, Process, against
from benchmarks.harness.selection import Selection
from benchmarks.suites.tensorflow import models
from benchmarks.suites.tensorflow.contenders import TENSORFLOW, XLA, ZENTF, against_fastest, stock

ORDER = 134
PAGE = "tensorflow-rewrites"

_HAND_TUNED = "a hand-tuned tf.function"
_DLRM = Group(
    "TensorFlow: a step of DLRM in Keras fit",
    (against_fastest(2.5), against(_HAND_TUNED, 1.6)),
    "list",
)
_DENSE = Group(
    "TensorFlow: a step of a dense model in Keras fit",
    (against(TENSORFLOW, 0.98), Comparison("XLA or zentf", (XLA, ZENTF))),
    "list",
)


def cases(selection: Selection) -> Iterator[Case]:
    tables, rows, width, batch = (3, 100, 8, 16) if selection.quick else (26, 500_000, 64, 2048)
    dlrm = models.Dlrm(tuple(round(size) for size in np.geomspace(3, rows, tables)), width, batch)
    tuned = (
        *stock(dlrm.hand_tuned, _HAND_TUNED),
        Contender(_HAND_TUNED, partial(dlrm.hand_tuned, True), XLA, Process.STOCK_TENSORFLOW),
    )
    data = f"{tables} tables of 3 to {rows:,} x {width}, batch {batch:,}"
    yield models.training_case(_DLRM, "DLRM", data, dlrm.fit, tuned)

    for units, size in [(width, batch)] if selection.quick else [(64, 32), (512, 256)]:
        fit = partial(models.dense_fit, units, size)
        yield models.training_case(_DENSE, "dense", f"3 layers of {units}, batch {size}", fit)

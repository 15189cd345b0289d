"""Steps of whole Keras models: DLRM, and a dense one that no rewrite applies to."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness.cases import Case, Comparison, Contender, Group, Process, against
from benchmarks.harness.selection import Selection
from benchmarks.suites.tensorflow import models
from benchmarks.suites.tensorflow.contenders import FASTEST, TENSORFLOW, XLA, ZENTF, stock

_HAND_TUNED = "a hand-tuned tf.function"
_DLRM = Group("Step of Keras fit", (FASTEST, against(_HAND_TUNED)), "list")
_DENSE = Group(
    "Step of Keras fit, no tables",
    (against(TENSORFLOW), Comparison("XLA or zentf", (XLA, ZENTF))),
    "list",
)


def cases(selection: Selection) -> Iterator[Case]:
    dlrm = models.Dlrm.of_size(3, 100, 8, 16) if selection.quick else models.LARGE_DLRM
    tuned = (
        *stock(dlrm.hand_tuned, _HAND_TUNED),
        Contender(_HAND_TUNED, partial(dlrm.hand_tuned, True), XLA, Process.STOCK_TENSORFLOW),
    )
    yield models.training_case(_DLRM, "DLRM", str(dlrm), dlrm.fit, tuned)

    for units, size in [(dlrm.width, dlrm.batch)] if selection.quick else [(64, 32), (512, 256)]:
        fit = partial(models.dense_fit, units, size)
        yield models.training_case(_DENSE, "dense", f"3 layers of {units}, batch {size}", fit)

"""Training steps on TensorFlow's SPARSEL device with the host runtime, and what each pass gains."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from benchmarks.harness.cases import SPARSEL, Case, Contender, Group, Process, Work, against
from benchmarks.harness.selection import Selection
from benchmarks.suites.tensorflow import models
from benchmarks.suites.tensorflow.contenders import TENSORFLOW, Prepare, ours, stock

_ON_THE_CPU = "sparsel without the device"
_WITHOUT = "the device without that pass"
_STEPS = Group("Step of Keras fit", (against(TENSORFLOW), against(_ON_THE_CPU)), "list")
_PASSES = Group("Step with one pass", (against(_WITHOUT),), "list")


def cases(selection: Selection) -> Iterator[Case]:
    # In a smaller batch, a ReLU that bfloat16 flips is too large a share of a weight's change.
    dlrm = models.Dlrm.of_size(3, 100, 8, 64) if selection.quick else models.LARGE_DLRM
    tasks = [("DLRM", str(dlrm), dlrm.fit)]
    for units, size in [(8, 64)] if selection.quick else [(64, 32), (256, 256), (512, 1024)]:
        tasks.append(
            ("MLP", f"width {units}, batch {size:,}", partial(models.mlp_fit, units, size))
        )

    for name, data, fit in tasks:
        peers = stock(fit)
        contenders = (_on_device(SPARSEL, fit), *peers, replace(ours(fit), peer=_ON_THE_CPU))
        yield Case(_STEPS, name, data, contenders, peers[:1], tolerance=1e-2)

    for name, data, fit in tasks:
        yield _pass_case("fusion", f"{name}, {data}", fit, {}, {"fusion": False})

    for name, data, fit in (tasks[0], tasks[-1]):
        for dtype in ("bfloat16", "float16"):
            case = _pass_case(dtype, f"{name}, {data}", fit, {"mixed_precision": dtype}, {})
            yield replace(case, tolerance=0.2)

    shape = (2, 4, 4, 3) if selection.quick else (32, 32, 32, 32)
    images = partial(models.normalized_images, shape)
    data = f"4 batch normalizations of {' x '.join(map(str, shape))}"
    yield _pass_case("layout", data, images, {"layout": True}, {})


def _pass_case(
    name: str, data: str, prepare: Prepare, with_it: dict[str, Any], without: dict[str, Any]
) -> Case:
    other = _on_device(_WITHOUT, prepare, **without)
    contenders = (_on_device(SPARSEL, prepare, **with_it), other)
    return Case(_PASSES, name, data, contenders, (other,), tolerance=1e-2)


def _on_device(peer: str, prepare: Prepare, **passes: Any) -> Contender:
    return Contender(peer, partial(_under, passes, prepare), process=Process.DEVICE_TENSORFLOW)


def _under(passes: dict[str, Any], prepare: Prepare) -> Work:
    """The passes belong to the process. A change costs the first step, which is not timed."""
    from sparsel_tensorflow import set_device_passes

    work = prepare(False)

    def call(argument: Any) -> Any:
        set_device_passes(**passes)
        return work.call(argument)

    return replace(work, call=call)

"""Compares one family on a device with the CPU. It says what it is about to do, as it may crash.

SPARSEL_BACKEND is "cpu" here, so `torch.ops.sparsel` is the CPU's kernels on the host and the
portable path elsewhere. The kernels under test get operators of their own.
"""

import functools
import importlib
import json
import os
import pkgutil
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from sparsel import _devices, _native, _ops, _triton
from sparsel._ops import backends, library, native, routes
from sparsel._ops.errors import REFUSALS

from . import verdicts
from .cases import CASES, Case

Function = Callable[..., Any]

_CANDIDATES = torch.library.Library("sparsel_check", "DEF")
_CPU_LIBRARY = _native.library_path("sparsel_torch")
_SECONDS_OF_TIMING = 0.05


class MismatchError(Exception):
    pass


def targets(wanted: str, is_emulated: bool) -> Iterator[dict[str, Any]]:
    """The device that is `wanted`, or else one accelerator of each kind, or else the CPU."""
    chips = {each["device"]: each["chip"] for each in _devices.devices()}
    firsts = {chip: device for device, chip in reversed(chips.items()) if device != "cpu"}
    names = ["cpu"] if is_emulated else sorted(firsts.values()) or ["cpu"]
    if wanted:
        names = [wanted if wanted in chips else f"{wanted}:0"]
    for name in names:
        if name not in chips:
            yield {"problem": f"there is no device {wanted!r}, only {', '.join(chips)}"}
            return
        device = torch.device(name)
        choice = backends.load_candidate(device.type, is_emulated)
        target = {
            "torch": torch.__version__,
            "device": name,
            "index": device.index or 0,
            "chip": chips[name],
            "library": str(choice.library or ""),
            "is_gpu": choice.library not in (None, _CPU_LIBRARY),
            "why": choice.reason,
            "families": verdicts.FAMILIES,
        }
        yield target
        if card := routes.usable_card(device):
            yield target | {
                "library": str(_triton.FOLDER),
                "card": card,
                "families": _triton.FAMILIES,
            }


@functools.cache
def _kernels() -> dict[str, library.Kernel]:
    for module in pkgutil.walk_packages(_ops.__path__, "sparsel._ops."):
        importlib.import_module(module.name)
    return {kernel.name: kernel for kernel in library.KERNELS.values()}


def _usual(name: str) -> Function:
    _kernels()
    return native.calling(getattr(torch.ops.sparsel, name).default, may_stop=False)


@functools.cache
def _candidate(path: Path, device_type: str, name: str) -> Function:
    if path == _triton.FOLDER:
        return _kernels()[name].load_triton()
    _kernels()
    schema = str(getattr(torch.ops.sparsel, name).default._schema)
    _CANDIDATES.define(schema.removeprefix("sparsel::"))
    operator = getattr(torch.ops.sparsel_check, name).default
    native.register(path, name, operator._schema, backends.dispatch_key(device_type))
    return native.calling(operator, may_stop=False)


def _has_kernel(path: Path, name: str) -> bool:
    return name in _triton.KERNELS if path == _triton.FOLDER else native.has_kernel(path, name)


def _portable(name: str) -> Function:
    return _kernels()[name].portable


def _placed(case: Case, device: torch.device) -> Any:
    return tree_map_only(Tensor, lambda tensor: tensor.to(device, copy=True), case.arguments)


def _outcome(function: Function, case: Case, device: torch.device, waits: bool) -> list[Any]:
    os.environ["SPARSEL_SYNC_CHECKS"] = str(int(waits))
    try:
        results = case.script(function, *_placed(case, device))
    except REFUSALS as error:
        if not case.is_refused:
            raise
        return [type(error).__name__]
    if case.is_refused:
        raise MismatchError("it was not refused")
    return [each.cpu() for each in tree_leaves(results) if isinstance(each, Tensor)]


def _compare(actual: list[Any], expected: list[Any], what: str, is_exact: bool = False) -> None:
    for at, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        if isinstance(ours, str):
            if ours != theirs:
                raise MismatchError(f"it raised {ours}, and not {theirs}")
        elif (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            raise MismatchError(f"tensor {at} differs in dtype or shape from {what}")
        elif not torch.equal(ours, theirs):
            is_rounded = ours.is_floating_point() and not is_exact
            tolerance = max(2 * torch.finfo(ours.dtype).eps, 1e-4) if is_rounded else 0
            wrong = ~ours.isclose(theirs, tolerance, tolerance) if is_rounded else ours != theirs
            if count := int(wrong.sum()):
                raise MismatchError(
                    f"{count} of {ours.numel()} elements of tensor {at} differ from {what}, "
                    f"such as {ours[wrong][0].item()} for {theirs[wrong][0].item()}"
                )


def _seconds(function: Function, case: Case, device: torch.device) -> float:
    """The median of a few calls, each with the wait for its end."""
    os.environ["SPARSEL_SYNC_CHECKS"] = "0"
    arguments = _placed(case, device)
    times: list[float] = []
    wait = functools.partial(torch.get_device_module(device).synchronize, device)
    while len(times) < 25 and sum(times) < _SECONDS_OF_TIMING:
        wait()
        start = time.perf_counter()
        case.script(function, *arguments)
        wait()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _check(case: Case, device: torch.device, path: Path | None) -> float | None:
    """Of the library's kernel, or without one of the portable path. Returns its time."""
    function = _portable(case.kernel)
    if path is not None:
        function = _candidate(path, device.type, case.kernel)
    reference, what = _usual(case.kernel), "the CPU's"
    if path == _CPU_LIBRARY:
        reference, what = _portable(case.kernel), "the portable path's"
    actual = _outcome(function, case, device, waits=True)
    _compare(actual, _outcome(reference, case, torch.device("cpu"), waits=True), what)
    if path is not None and not case.is_refused:
        _compare(_outcome(function, case, device, waits=False), actual, "the first run's", True)
    return _seconds(function, case, device) if case.is_timed else None


def check_family(
    report: Function, is_emulated: bool, family: str, name: str, path: str, *sides: str
) -> None:
    device = torch.device(name)
    torch.manual_seed(0)
    rows = 200 if is_emulated else 4000 if device.type == "cpu" else 50_000
    cases = list(CASES[family](rows))
    if path:
        cases = [case for case in cases if _has_kernel(Path(path), case.kernel)]
    for side in sides:
        for case in cases:
            event = {"side": side, "case": case.label}
            report(event)
            try:
                seconds = _check(case, device, Path(path) if side == "kernels" else None)
            except Exception as error:
                kind = "" if isinstance(error, MismatchError) else f"{type(error).__name__}: "
                report(event | {"problem": f"{kind}{error}"})
                return
            if seconds is not None:
                report(event | {"seconds": seconds})
        report({"side": side, "is_done": True})


def main() -> None:
    log_path, setting, task, *arguments = sys.argv[1:]
    with open(log_path, "w", encoding="utf-8") as log:

        def report(event: dict[str, Any]) -> None:
            print(json.dumps(event), file=log, flush=True)

        if task != "targets":
            return check_family(report, bool(setting), task, *arguments)
        for target in targets(arguments[0], bool(setting)):
            report(target)


if __name__ == "__main__":
    main()

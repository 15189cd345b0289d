"""Times calls of FBGEMM's operators as a share of the card's bandwidth, and beside FBGEMM's own."""

from collections.abc import Callable, Iterable, Iterator
from statistics import median
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from benchmarks import BenchmarkError
from benchmarks.harness.gpu_timing import speed_up, time_in_turn
from benchmarks.suites.gpu import Bench, Figure
from sparsel._ops import backends
from sparsel.fbgemm._serving import originals

TARGET_SHARE = 0.75
_TOLERANCE = 1e-3


class Call(NamedTuple):
    operator: str
    data: str
    arguments: tuple[Any, ...]  # On the CPU.
    read_bytes: int  # The least that any kernel must read.


def checked_contenders(call: Call, device: str) -> tuple[dict[str, Callable[[], Any]], int]:
    """Each agrees with our CPU kernel. Also gives the bytes that must be read and written."""
    operator = getattr(torch.ops.fbgemm, call.operator)
    expected = operator(*call.arguments)
    arguments = tree_map_only(Tensor, lambda tensor: tensor.to(device), call.arguments)

    def original() -> Any:
        with originals():
            return operator(*arguments)

    contenders = {"sparsel": lambda: operator(*arguments)}
    key = device.upper()
    with originals():
        if torch._C._dispatch_has_kernel_for_dispatch_key(f"fbgemm::{call.operator}", key):
            contenders["FBGEMM"] = original
    if "FBGEMM" in contenders and not backends.may_displace(key):
        raise BenchmarkError("FBGEMM's kernels would serve both sides: set SPARSEL_BACKEND=gpu")
    _check(f"sparsel's {call.operator}", contenders["sparsel"](), expected)
    try:
        if "FBGEMM" in contenders:
            _check(f"FBGEMM's {call.operator}", original(), expected)
    except NotImplementedError:  # A CPU build may claim an operator and lack its inner kernels.
        del contenders["FBGEMM"]
    written = sum(leaf.nbytes for leaf in tree_leaves(expected) if leaf is not None)
    return contenders, call.read_bytes + written


def _check(what: str, actual: Any, expected: Any) -> None:
    try:
        torch.testing.assert_close(
            actual, expected, rtol=_TOLERANCE, atol=_TOLERANCE, check_device=False
        )
    except AssertionError as error:
        raise BenchmarkError(f"{what} is wrong: {error}") from None


def report(title: str, calls: Iterable[Call], bench: Bench) -> Iterator[Figure]:
    print(
        f"\n{title}:\n\n"
        "| Operator | Data | sparsel | Share of bandwidth | FBGEMM | Speed-up (range) |\n"
        "|---|---|--:|--:|--:|--:|"
    )
    shares = []
    for call in calls:
        contenders, least_bytes = checked_contenders(call, bench.device)
        times = time_in_turn(contenders, bench.device)
        ours, peer = median(times["sparsel"]), " | "
        shares.append(least_bytes / bench.bandwidth / ours)
        if theirs := times.get("FBGEMM"):
            peer = f"{median(theirs):.1f} | {speed_up(theirs, times['sparsel'])[1]}"
        cells = f"{call.operator} | {call.data} | {ours:.1f} | {shares[-1]:.0%} | {peer}"
        print(f"| {cells} |", flush=True)
        yield Figure.of(title, "share of the bandwidth", shares, TARGET_SHARE)

"""Times work on the GPU back end's device: a card, or the CPU in the emulator's trial."""

import time
from collections.abc import Callable, Mapping
from statistics import median

import torch

Contenders = Mapping[str, Callable[[], object]]

_CALLS_IN_A_ROUND = 10


def time_in_turn(
    contenders: Contenders, device: str, rounds: int = 5, replays: bool = True
) -> dict[str, list[float]]:
    """The microseconds per call of each contender, in each round.

    It `replays` CUDA graphs where it can, which leaves out the host's share on every side.
    """
    calls = 1 if device == "cpu" else _CALLS_IN_A_ROUND
    if replays and device == "cuda":
        timers = _replaying(contenders)
    else:
        timers = {name: _calling(each, device, calls) for name, each in contenders.items()}
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(1 if device == "cpu" else rounds):
        for name, microseconds in timers.items():
            times[name].append(microseconds() / calls)
    return times


def _calling(contender: Callable[[], object], device: str, calls: int) -> Callable[[], float]:
    wait = torch.get_device_module(device).synchronize

    def microseconds() -> float:
        wait()
        start = time.perf_counter()
        for _ in range(calls):
            contender()
        wait()
        return 1e6 * (time.perf_counter() - start)

    return microseconds


def _replaying(contenders: Contenders) -> dict[str, Callable[[], float]]:
    stream, pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))

    def timer(contender: Callable[[], object]) -> Callable[[], float]:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(stream):
            graph.capture_begin(pool)
            for _ in range(_CALLS_IN_A_ROUND):
                contender()
            graph.capture_end()

        def microseconds() -> float:
            graph.replay()  # Warms the cache, and keeps the card busy while the rest is queued.
            start.record()
            graph.replay()
            end.record()
            end.synchronize()
            return 1000 * start.elapsed_time(end)

        return microseconds

    torch.cuda.synchronize()
    return {name: timer(contender) for name, contender in contenders.items()}


def speed_up(theirs: list[float], ours: list[float]) -> tuple[float, str]:
    """The median of the rounds' ratios, and that with their range as text."""
    ratios = [other / mine for other, mine in zip(theirs, ours, strict=True)]
    return median(ratios), f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def copy_bandwidth(device: str) -> float:
    """The bytes that a large copy reads and writes per microsecond."""
    source, target = torch.rand(2, 2**20 if device == "cpu" else 2**27, device=device)
    copy = {"copy": lambda: torch.neg(source, out=target)}
    return 2 * source.nbytes / min(time_in_turn(copy, device, 3)["copy"])

"""Device time, from replays of CUDA graphs, which leave out the host's share on every side."""

from collections.abc import Callable, Mapping
from statistics import median

import torch

_CALLS_IN_A_GRAPH = 10


def time_in_turn(
    contenders: Mapping[str, Callable[[], object]], rounds: int = 5
) -> dict[str, list[float]]:
    """The microseconds per call of each contender, in each round."""
    graphs = {name: torch.cuda.CUDAGraph() for name in contenders}
    stream, pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for name, graph in graphs.items():
            graph.capture_begin(pool)
            for _ in range(_CALLS_IN_A_GRAPH):
                contenders[name]()
            graph.capture_end()

    times: dict[str, list[float]] = {name: [] for name in contenders}
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for _ in range(rounds):
        for name, graph in graphs.items():
            graph.replay()  # Warms the cache, and keeps the card busy while the rest is queued.
            start.record()
            graph.replay()
            end.record()
            end.synchronize()
            times[name].append(1000 * start.elapsed_time(end) / _CALLS_IN_A_GRAPH)
    return times


def speed_up(theirs: list[float], ours: list[float]) -> tuple[float, str]:
    """The median of the rounds' ratios, and that with their range as text."""
    ratios = [other / mine for other, mine in zip(theirs, ours, strict=True)]
    return median(ratios), f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def copy_bandwidth() -> float:
    """The bytes that a large copy reads and writes per microsecond."""
    source, target = torch.rand(2, 2**27, device="cuda")
    fastest = min(time_in_turn({"copy": lambda: torch.neg(source, out=target)}, 3)["copy"])
    return 2 * source.nbytes / fastest

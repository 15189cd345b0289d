"""Checks one case's contenders, then times them in interleaved rounds."""

import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import checking, worker
from benchmarks.harness.cases import Case, Comparison, Contender, Process
from benchmarks.harness.pool import CallFailed, Pool, WorkerDied
from benchmarks.harness.results import CaseResult, Ratio, Timing

_TURN_SECONDS = 0.003
_PROFILE_SECONDS = 0.3
# A first call this long that is also this many times its rival's was not merely cold.
_HOPELESS_SECONDS = 0.05
_HOPELESS_FACTOR = 3.0
# How far behind its rival a form may be after one round. The margin shrinks with each round.
_MARGIN = 0.4


@dataclass(frozen=True)
class Effort:
    """Rounds go on until `seconds` have passed, within the two limits."""

    seconds: float
    min_rounds: int = 3
    max_rounds: int = 7


def measure(case: Case, pool: Pool, effort: Effort, scratch: Path) -> CaseResult:
    """A fault of sparsel's or the reference's fails the case; a peer's is only recorded."""
    result = CaseResult(
        operation=case.operation,
        data=case.data,
        variant=case.variant,
        failure=None,
        timings=[
            Timing(peer=c.peer, form=c.form, agrees=None, error=None, seconds=[], peak_bytes=None)
            for c in case.contenders
        ],
        ratios={},
        profile=None,
    )
    timings = result["timings"]
    reference = next((c for c in case.references if pool.offers(c.process)), None)
    processes = [contender.process for contender in (*case.contenders, reference) if contender]
    pool.start(processes + [Process.PROFILED] * case.measures_kernels)
    try:
        pool.call_all(worker.set_threads, case.threads or pool.threads)
        first_seconds = _check(case, reference, pool, timings, scratch)
        if timings[0]["error"]:
            raise CallFailed(timings[0]["error"])
        if reference and not timings[0]["agrees"]:
            raise CallFailed(f"the result differs from that of {reference.name}")
        if case.measures_time:
            _time(case, pool, timings, first_seconds, effort)
            result["ratios"] = ratios(timings, case.group.comparisons)
        if case.measures_kernels:
            seconds, kernels = pool.call(
                Process.PROFILED, worker.profile, case.contenders[0], _PROFILE_SECONDS
            )
            result["profile"] = {"seconds": seconds, "kernel_seconds": kernels}
    except (CallFailed, WorkerDied) as error:
        result["failure"] = str(error)
    finally:
        with suppress(WorkerDied):
            pool.call_all(worker.release)
    return result


def ratios(timings: list[Timing], comparisons: Sequence[Comparison]) -> dict[str, Ratio]:
    """Divides round by round, so that a slow spell of the machine touches both sides."""
    ours = timings[0]["seconds"]
    found = {}
    for comparison in comparisons:
        finishers = {
            place: statistics.median(timing["seconds"])
            for place, timing in enumerate(timings)
            if timing["peer"] in comparison.peers and len(timing["seconds"]) == len(ours)
        }
        if finishers:
            place = min(finishers, key=finishers.__getitem__)
            by_round = np.divide(timings[place]["seconds"], ours)
            low, median, high = np.percentile(by_round, (25, 50, 75)).tolist()
            found[comparison.title] = Ratio(contender=place, median=median, low=low, high=high)
    return found


def _check(
    case: Case, reference: Contender | None, pool: Pool, timings: list[Timing], scratch: Path
) -> dict[int, float]:
    """Makes each contender's first call. Returns the time it took, for those that can run."""

    def first_call(contender: Contender, inspect: Callable[[Any], Any]) -> worker.FirstCall:
        measures_memory = case.measures_memory and contender in case.contenders
        return pool.call(contender.process, worker.first_call, contender, inspect, measures_memory)

    check: Callable[[Any], bool | None] = _unchecked
    if reference:
        save = partial(checking.save_reference, prefix=str(scratch / "reference"))
        try:
            saved = first_call(reference, save)
        except CallFailed as error:
            raise CallFailed(f"the reference, {reference.name}, raised {error}") from error
        check = partial(checking.agrees, reference=saved.finding, tolerance=case.tolerance)

    first_seconds = {}
    for place, (contender, timing) in enumerate(zip(case.contenders, timings, strict=True)):
        try:
            if contender is reference:
                call = saved._replace(finding=True)
            else:
                call = first_call(contender, check if contender.is_checked else _unchecked)
            timing["agrees"], first_seconds[place], timing["peak_bytes"] = call
        except CallFailed as error:
            timing["error"] = str(error)
    return first_seconds


def _unchecked(_result: object) -> None:
    return None


def _time(
    case: Case, pool: Pool, timings: list[Timing], first_seconds: dict[int, float], effort: Effort
) -> None:
    floored = {place: max(s, _HOPELESS_SECONDS) for place, s in first_seconds.items()}
    running = _in_contention(case, floored, _HOPELESS_FACTOR)
    deadline = time.perf_counter() + effort.seconds
    for finished in range(1, effort.max_rounds + 1):
        # The order alternates, so that no contender always follows the same one.
        for place in sorted(running, reverse=finished % 2 == 0):
            contender = case.contenders[place]
            timings[place]["seconds"].append(
                pool.call(contender.process, worker.take_turn, contender.name, _TURN_SECONDS)
            )
        if finished >= effort.min_rounds and time.perf_counter() > deadline:
            break
        best = {place: min(timings[place]["seconds"]) for place in running}
        running = _in_contention(case, best, 1 + _MARGIN / finished**2)


def _in_contention(case: Case, seconds: dict[int, float], factor: float) -> set[int]:
    """sparsel, and each form that is within `factor` of the fastest in some comparison."""
    running = {0}
    for comparison in case.group.comparisons:
        rivals = {p: s for p, s in seconds.items() if case.contenders[p].peer in comparison.peers}
        running |= {place for place, s in rivals.items() if s <= factor * min(rivals.values())}
    return running

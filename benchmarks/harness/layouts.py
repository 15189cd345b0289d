"""Lays a suite's results out as tables: case by case for a terminal, and in short for a page."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from benchmarks.harness import results, text
from benchmarks.harness.results import CaseResult, GroupResult, SuiteResult, Timing
from benchmarks.harness.text import Code, Table

_NOT_RUN = "not run"
_FAILED = "FAILED"
_FIGURES = ["Mean speed-up", "Range", "Slower cases"]
_MAX_LOSSES_NAMED_SINGLY = 4


def for_terminal(suite: SuiteResult) -> Iterator[Table]:
    for group in suite["groups"]:
        yield _UNAVERAGED.get(group["layout"], _list)(group)
        if any(case["profile"] for case in group["cases"]):
            yield _kernels(group)


def for_page(suite: SuiteResult) -> Iterator[Table]:
    yield means(group for group in suite["groups"] if group["layout"] not in _UNAVERAGED)
    for group in suite["groups"]:
        if group["layout"] in _UNAVERAGED:
            yield _UNAVERAGED[group["layout"]](group)
        for title in results.compared(group):
            if _is_broken_down(group, title):
                yield _BREAKDOWNS[group["layout"]](group, title)


def means(groups: Iterable[GroupResult]) -> Table:
    rows = [
        [group["title"], title, *_figures(group["cases"], title, not _is_broken_down(group, title))]
        for group in groups
        for title in results.compared(group)
    ]
    return Table(["Work", "Against", *_FIGURES], rows)


def notes(suite: SuiteResult, quotes_errors: bool) -> Iterator[str]:
    cases = [case for group in suite["groups"] for case in group["cases"]]
    yield from (f"{_FAILED}: {_name(c)}: {c['failure']}" for c in cases if c["failure"])
    if unchecked := sum(c["timings"][0]["agrees"] is None and not c["failure"] for c in cases):
        yield f"{unchecked} of the cases went unchecked: their reference, the original, was absent."
    inexact = Counter(peer for case in cases for peer in _inexact_rivals(case))
    for peer, count in inexact.items():
        yield f"In {count} of the cases the result of {peer} fails the check that sparsel's passes."
    for peer, errors in _refusals(cases).items():
        example = f" For example: {errors[0]}" if quotes_errors else ""
        yield f"{peer} cannot run {len(errors)} of the cases.{example}"
    yield from suite["notes"]


def _by_operation(group: GroupResult, title: str) -> Table:
    rows = [
        [operation, *_figures(cases, title)]
        for operation, cases in _operations(group, title).items()
    ]
    return Table(["Operation", *_FIGURES], rows, f"{group['title']}: by operation, against {title}")


def _slower_calls(group: GroupResult, title: str) -> Table:
    rows: list[list[str]] = [
        [Code(call), *_figures(cases, title)]
        for call, cases in _operations(group, title).items()
        if _losses(cases, title)
    ]
    return Table(["Call", *_FIGURES], rows, f"The calls that can be slower than in {title}")


def _list(group: GroupResult) -> Table:
    titles = results.compared(group)
    rows = [
        [_name(case), _time(case), *(_with_quartiles(case, title) for title in titles)]
        for case in group["cases"]
    ]
    speed_ups = [f"Speed-up over {title} (quartiles)" for title in titles]
    return Table([group["title"], "sparsel's time", *speed_ups], rows)


def _memory(group: GroupResult) -> Table:
    """Each peer's most frugal form."""
    peers = list(dict.fromkeys(t["peer"] for case in group["cases"] for t in case["timings"]))
    rows = [
        [_name(case)]
        + [_peak(*(t for t in case["timings"] if t["peer"] == peer)) for peer in peers]
        for case in group["cases"]
    ]
    return Table([group["title"], *peers], rows)


def _growth(group: GroupResult) -> Table:
    sizes = defaultdict(list)
    for case in group["cases"]:
        sizes[case["operation"], case["data"]].append(case)
    rows = []
    for names, cases in sizes.items():
        ours = [case["timings"][0] for case in cases]
        time_factor = _factor([statistics.median(timing["seconds"] or [0]) for timing in ours])
        memory_factor = _factor([timing["peak_bytes"] or 0 for timing in ours])
        times, peaks = " to ".join(map(_time, cases)), " to ".join(map(_peak, ours))
        rows.append([*names, times + time_factor, peaks + memory_factor])
    return Table([group["title"], "Smaller input", "Time", "Peak memory"], rows)


_UNAVERAGED = {"list": _list, "memory": _memory, "growth": _growth}
_BREAKDOWNS = {"operations": _by_operation, "slower calls": _slower_calls}


def _kernels(group: GroupResult) -> Table:
    rows = []
    for case in group["cases"]:
        if profile := case["profile"]:
            kernels = Counter(profile["kernel_seconds"])
            outside = profile["seconds"] - kernels.total()
            inside = ", ".join(f"{name} {text.duration(s)}" for name, s in kernels.most_common())
            share = f"{text.duration(outside)} ({outside / profile['seconds']:.0%})"
            rows.append([_name(case), share, inside or "none ran"])
    return Table([group["title"], "Outside sparsel's kernels", "In them"], rows)


def _is_broken_down(group: GroupResult, title: str) -> bool:
    """If so, the losses are named by operation, and not beside the mean."""
    return group["layout"] in _BREAKDOWNS and len(_operations(group, title)) > 1


def _operations(group: GroupResult, title: str) -> dict[str, list[CaseResult]]:
    found = defaultdict(list)
    for case in group["cases"]:
        if title in case["ratios"]:
            found[case["operation"]].append(case)
    return found


def _figures(cases: list[CaseResult], title: str, names_losses: bool = True) -> list[str]:
    ratios, losses = results.medians(cases, title), _losses(cases, title)
    slower = f"{len(losses) or 'none'} of {len(ratios)}"
    if names_losses and 0 < len(losses) < len(ratios):
        slower += _which(losses, cases, title)
    if failures := sum(bool(case["failure"]) for case in cases):
        slower += f"; {failures} {_FAILED}"
    span = f"{text.ratio(min(ratios))} to {text.ratio(max(ratios))}"
    return [text.ratio(statistics.geometric_mean(ratios)), span, slower]


def _losses(cases: list[CaseResult], title: str) -> list[CaseResult]:
    return [c for c in cases if title in c["ratios"] and c["ratios"][title]["median"] < 1]


def _which(losses: list[CaseResult], cases: list[CaseResult], title: str) -> str:
    """A few losses one by one; many by the inputs and variants to which they are confined."""
    if len(losses) <= _MAX_LOSSES_NAMED_SINGLY:
        shared = set.intersection(*(set(_labels(case)) for case in cases))
        names = (", ".join(part for part in _labels(c) if part not in shared) for c in losses)
        ratios = map(text.ratio, results.medians(losses, title))
        return ": " + "; ".join(map("{} ({})".format, names, ratios))
    confined = ""
    for word, key in (("on", "data"), ("at", "variant")):
        *others, last = dict.fromkeys(str(case.get(key)) for case in losses)
        if len(others) + 1 < len({case.get(key) for case in cases}):
            confined += f"; only {word} {', '.join(others)}{' and ' * bool(others)}{last}"
    return confined


def _inexact_rivals(case: CaseResult) -> set[str]:
    rivals = (case["timings"][ratio["contender"]] for ratio in case["ratios"].values())
    return {rival["peer"] for rival in rivals if rival["agrees"] is False}


def _refusals(cases: list[CaseResult]) -> dict[str, list[str]]:
    """For each peer, one error from each case in which none of its forms ran."""
    found = defaultdict(list)
    for case in cases:
        errors = defaultdict(list)
        for timing in case["timings"][1:]:
            errors[timing["peer"]].append(timing["error"] or "")
        for peer in errors:
            if all(errors[peer]):
                found[peer].append(errors[peer][0])
    return found


def _labels(case: CaseResult) -> list[str]:
    return list(filter(None, (case["operation"], case["data"], case["variant"])))


def _name(case: CaseResult) -> str:
    return ", ".join(_labels(case))


def _time(case: CaseResult) -> str:
    if case["failure"]:
        return _FAILED
    ours = case["timings"][0]
    return text.duration(statistics.median(ours["seconds"])) + ", unchecked" * (not ours["agrees"])


def _peak(*forms: Timing) -> str:
    peaks = [form["peak_bytes"] for form in forms if form["peak_bytes"] is not None]
    return text.megabytes(min(peaks)) if peaks else _NOT_RUN


def _factor(figures: list[float]) -> str:
    return f" ({figures[-1] / figures[0]:.1f}x)" if len(figures) > 1 and all(figures) else ""


def _with_quartiles(case: CaseResult, title: str) -> str:
    if title not in case["ratios"]:
        return _NOT_RUN
    ratio = case["ratios"][title]
    median, low, high = map(text.ratio, (ratio["median"], ratio["low"], ratio["high"]))
    is_inexact = case["timings"][ratio["contender"]]["agrees"] is False
    return f"{median} ({low}-{high})" + ", its result is off" * is_inexact

"""Lays results out as tables."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from benchmarks.harness import results, text
from benchmarks.harness.results import CaseResult, GroupResult, Report, Summary, Timing
from benchmarks.harness.text import Code, Table

_NONE = "-"
_INEXACT = "†"
_UNCHECKED = "?"
_FAILED = "FAILED"
_MAX_OPERATIONS_IN_A_NOTE = 8


def targets(report: Report) -> Table:
    rows = [
        [
            summary.group["title"],
            summary.comparison,
            f"{summary.target or _NONE}",
            *_outcome(summary),
        ]
        for summary in results.summaries(report)
        if summary.target or summary.ratios
    ]
    header = ["Work", "Against", "Target", "Geometric mean", "Range", "Below 1", "Verdict"]
    return Table("Targets", header, rows)


def _outcome(summary: Summary) -> list[str]:
    ratios = summary.ratios
    if not ratios:
        return [_NONE, _NONE, _NONE, _verdict(summary)]
    return [
        text.ratio(summary.mean),
        f"{text.ratio(min(ratios))} to {text.ratio(max(ratios))}",
        f"{sum(ratio < 1 for ratio in ratios)} of {len(ratios)}",
        _verdict(summary),
    ]


def _verdict(summary: Summary) -> str:
    if any(case["failure"] for case in summary.group["cases"]):
        return _FAILED
    if summary.target is None:
        return ""
    if not summary.ratios:
        return "not measured"
    return "met" if summary.mean >= summary.target else "MISSED"


def details(report: Report, compact: bool) -> Iterator[Table]:
    """Every case. Unless `compact`, each has a line of its own, with its time and spread."""
    for suite in report.values():
        for group in suite["groups"]:
            is_grid = group["layout"] in ("grid", "code")
            table = LAYOUTS["list" if is_grid and not compact else group["layout"]](group)
            table.notes += [*_remarks(group), *suite["notes"]]
            yield table


def conditions(report: Report) -> Table:
    """Where and how the suites ran; those that ran alike share a row."""
    suites = defaultdict(list)
    for name, suite in report.items():
        versions = "; ".join(
            f"{process}: " + ", ".join(f"{what} {version}" for what, version in facts.items())
            for process, facts in suite["processes"].items()
        )
        suites[suite["date"], Code(suite["command"]), suite["machine"], versions].append(name)
    rows = [[", ".join(names), *facts] for facts, names in suites.items()]
    return Table("Conditions", ["Suites", "Date", "Command", "Machine", "Processes"], rows)


def _grid(group: GroupResult, label: Callable[[str], str] = str) -> Table:
    """A column for each variant, such as a width; failing those, for each operation."""
    cases = group["cases"]
    by_variant = any(case["variant"] for case in cases)
    shows_graph = label is str or len({case["graph"] for case in cases}) > 1
    lines: dict[tuple[str, ...], dict[str, CaseResult]] = defaultdict(dict)
    for case in sorted(cases, key=partial(_place_of_operation, cases)):
        names = [label(case["operation"])] * by_variant + [case["graph"]] * shows_graph
        lines[tuple(names)][case["variant"] or case["operation"]] = case
    columns = sorted(dict.fromkeys(key for line in lines.values() for key in line), key=_width)
    titles = _compared(group)
    rows = [
        [*names, *(_cell(line.get(column), titles) for column in columns), _widest(line.values())]
        for names, line in lines.items()
    ]
    header = ["Operation"] * by_variant + ["Graph"] * shows_graph + [*columns, "Widest spread"]
    notes = [f"Speed-up over {' / '.join(titles)}."] if titles else []
    return Table(group["title"], header, rows, notes, folded=True)


def _place_of_operation(cases: list[CaseResult], case: CaseResult) -> int:
    return [other["operation"] for other in cases].index(case["operation"])


def _width(column: str) -> int:
    return int(column.removeprefix("width ")) if column.startswith("width ") else 0


def _cell(case: CaseResult | None, titles: list[str]) -> str:
    if case is None:
        return ""
    if case["failure"]:
        return _FAILED
    return " / ".join(_median(case, title) for title in titles).removesuffix(f" / {_NONE}")


def _list(group: GroupResult) -> Table:
    titles = _compared(group)
    header = ["Case", "sparsel", *titles]
    rows = [
        [_name(case), _time(case), *(_with_spread(case, title) for title in titles)]
        for case in group["cases"]
    ]
    if any(case["profile"] for case in group["cases"]):
        header += ["Outside our kernels", "In our kernels"]
        for row, case in zip(rows, group["cases"], strict=True):
            row += _profile(case)
    return Table(group["title"], header, rows)


def _memory(group: GroupResult) -> Table:
    """Each peer's most frugal form."""
    peers = list(dict.fromkeys(t["peer"] for case in group["cases"] for t in case["timings"]))
    rows = [
        [_name(case)]
        + [_peak(*(t for t in case["timings"] if t["peer"] == peer)) for peer in peers]
        for case in group["cases"]
    ]
    return Table(group["title"], ["Case", *peers], rows)


def _growth(group: GroupResult) -> Table:
    sizes = defaultdict(list)
    for case in group["cases"]:
        sizes[case["operation"], case["graph"]].append(case)
    rows = []
    for names, cases in sizes.items():
        ours = [case["timings"][0] for case in cases]
        rows.append(
            [
                *names,
                " to ".join(map(_time, cases)),
                _factor([statistics.median(t["seconds"] or [0]) for t in ours]),
                " to ".join(map(_peak, ours)),
                _factor([timing["peak_bytes"] or 0 for timing in ours]),
            ]
        )
    header = ["Operation", "From", "Time", "Growth", "Peak memory", "Growth"]
    return Table(group["title"], header, rows)


LAYOUTS: dict[str, Callable[[GroupResult], Table]] = {
    "grid": _grid,
    "code": partial(_grid, label=Code),
    "list": _list,
    "memory": _memory,
    "growth": _growth,
}


def _remarks(group: GroupResult) -> Iterator[str]:
    cases, titles = group["cases"], _compared(group)
    operations = defaultdict(list)
    for case in cases:
        operations[case["operation"]].append(case)
    if 1 < len(operations) <= min(_MAX_OPERATIONS_IN_A_NOTE, len(cases) - 1) and titles:
        means = (f"{name}: {_means(found, titles)}" for name, found in operations.items())
        yield f"Geometric means. {'; '.join(means)}."
    if any(_rival(case, title)["agrees"] is False for case in cases for title in case["ratios"]):
        yield f"{_INEXACT} The peer's result is outside the tolerance that sparsel's meets."
    if any(case["timings"][0]["agrees"] is None and not case["failure"] for case in cases):
        yield f"{_UNCHECKED} Not checked: the reference is the original, which was not there."
    for case in cases:
        if case["failure"]:
            yield f"{_FAILED}: {_name(case)}: {case['failure']}"
    for peer, errors in _refusals(cases).items():
        yield f"{peer} could not run {len(errors)} of these, for example: {errors[0]}"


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


def _compared(group: GroupResult) -> list[str]:
    return [title for title in group["targets"] if results.medians(group["cases"], title)]


def _means(cases: list[CaseResult], titles: list[str]) -> str:
    found = (results.medians(cases, title) for title in titles)
    means = (text.ratio(statistics.geometric_mean(each)) if each else _NONE for each in found)
    return " / ".join(means).removesuffix(f" / {_NONE}")


def _name(case: CaseResult) -> str:
    return ", ".join(filter(None, (case["operation"], case["graph"], case["variant"])))


def _rival(case: CaseResult, title: str) -> Timing:
    return case["timings"][case["ratios"][title]["contender"]]


def _time(case: CaseResult) -> str:
    if case["failure"]:
        return _FAILED
    ours = case["timings"][0]
    return text.duration(statistics.median(ours["seconds"])) + _UNCHECKED * (not ours["agrees"])


def _peak(*forms: Timing) -> str:
    peaks = [form["peak_bytes"] for form in forms if form["peak_bytes"] is not None]
    return text.megabytes(min(peaks)) if peaks else _NONE


def _factor(figures: list[float]) -> str:
    return f"{figures[-1] / figures[0]:.1f}x" if len(figures) > 1 and all(figures) else _NONE


def _median(case: CaseResult, title: str) -> str:
    if title not in case["ratios"]:
        return _NONE
    mark = _INEXACT if _rival(case, title)["agrees"] is False else ""
    return text.ratio(case["ratios"][title]["median"]) + mark


def _with_spread(case: CaseResult, title: str) -> str:
    if title not in case["ratios"]:
        return _NONE
    ratio = case["ratios"][title]
    return f"{_median(case, title)} ({text.ratio(ratio['low'])}-{text.ratio(ratio['high'])})"


def _widest(cases: Iterable[CaseResult]) -> str:
    ratios = [ratio for case in cases for ratio in case["ratios"].values()]
    spreads = [(ratio["high"] - ratio["low"]) / 2 / ratio["median"] for ratio in ratios]
    return f"±{max(spreads):.0%}" if spreads else _NONE


def _profile(case: CaseResult) -> list[str]:
    if case["profile"] is None:
        return [_NONE, _NONE]
    total, kernels = case["profile"]["seconds"], case["profile"]["kernel_seconds"]
    outside = total - sum(kernels.values())
    by_cost = sorted(kernels, key=kernels.__getitem__, reverse=True)
    return [
        f"{text.duration(outside)} ({outside / total:.0%})",
        ", ".join(f"{name} {text.duration(kernels[name])}" for name in by_cost) or "none ran",
    ]

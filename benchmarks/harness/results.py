"""What a run found, in the shape of its JSON file."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from benchmarks import BenchmarkError

_FORMAT = 2


class Timing(TypedDict):
    """One contender in one case. A form that fell behind has fewer rounds than the others."""

    peer: str
    form: str
    agrees: bool | None  # None: there was nothing to check it against
    error: str | None
    seconds: list[float]
    peak_bytes: int | None


class Ratio(TypedDict):
    """The fastest peer's time over sparsel's: the median and quartiles of the rounds."""

    contender: int  # its place in the case's timings
    median: float
    low: float
    high: float


class Profile(TypedDict):
    seconds: float
    kernel_seconds: dict[str, float]


class CaseResult(TypedDict):
    operation: str
    data: str
    variant: str
    failure: str | None
    timings: list[Timing]  # sparsel's is the first
    ratios: dict[str, Ratio]  # by the comparison's title
    profile: Profile | None


class GroupResult(TypedDict):
    title: str
    layout: str
    comparisons: list[str]  # their titles
    cases: list[CaseResult]


class SuiteResult(TypedDict):
    date: str
    command: str
    machine: str
    processes: dict[str, dict[str, str]]
    seconds: float
    notes: list[str]
    groups: list[GroupResult]


Report = dict[str, SuiteResult]


def groups(report: Report) -> Iterator[GroupResult]:
    return (group for suite in report.values() for group in suite["groups"])


def medians(cases: list[CaseResult], comparison: str) -> list[float]:
    return [case["ratios"][comparison]["median"] for case in cases if comparison in case["ratios"]]


def compared(group: GroupResult) -> list[str]:
    """The comparisons that have a figure."""
    return [title for title in group["comparisons"] if medians(group["cases"], title)]


def save(report: Report, path: Path) -> None:
    unfinished = path.with_name(path.name + ".part")
    unfinished.write_text(json.dumps({"format": _FORMAT, "suites": report}) + "\n")
    unfinished.replace(path)


def load(path: Path) -> Report:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise BenchmarkError(f"cannot read results from {path}: {error}") from error
    if not isinstance(content, dict) or content.get("format") != _FORMAT:
        raise BenchmarkError(f"{path} holds no benchmark results of format {_FORMAT}")
    report: Report = content["suites"]
    return report

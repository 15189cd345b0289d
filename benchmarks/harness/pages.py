"""Rewrites the figures of the performance pages, between their markers, and leaves the prose."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

from benchmarks import BenchmarkError
from benchmarks.harness import layouts, plot
from benchmarks.harness.results import Report


def update(report: Report, suites: Mapping[str, ModuleType], docs: Path) -> None:
    """Touches only the pages of the report's suites, and none if one of them is at fault."""
    shares: dict[Path, Report] = defaultdict(dict)
    for name, suite in report.items():
        own = getattr(suites.get(name), "PAGE", None)
        shares[docs / (f"performance/{own}.md" if own else "performance.md")][name] = suite
    contents = {page: _rewritten(page, share) for page, share in shares.items()}
    for page, content in contents.items():
        plot.draw(shares[page], page.with_suffix(".png"))
        page.write_text(content, encoding="utf-8")


def _rewritten(page: Path, report: Report) -> str:
    picture = page.with_suffix(".png")
    every_case = [*layouts.details(report, compact=True), layouts.conditions(report)]
    blocks = {
        "targets": [layouts.targets(report).markdown(), f"![Every case's ratio]({picture.name})"],
        "cases": [table.markdown() for table in every_case],
    }
    content = page.read_text(encoding="utf-8")
    for name, parts in blocks.items():
        start, end = f"<!-- {name}: written by make bench -->", f"<!-- end of {name} -->"
        old = re.search(f"{start}.*?{end}", content, re.DOTALL)
        if old is None:
            raise BenchmarkError(f"{page} lacks the markers {start} and {end}")
        content = content[: old.start()] + "\n\n".join((start, *parts, end)) + content[old.end() :]
    return content

"""Rewrites the figures of docs/performance.md, between its markers, and leaves the prose alone."""

import re
from pathlib import Path

from benchmarks import BenchmarkError, plot, tables
from benchmarks.results import Report


def update(report: Report, page: Path) -> None:
    picture = page.with_suffix(".png")
    every_case = [*tables.details(report, compact=True), tables.conditions(report)]
    blocks = {
        "targets": [tables.targets(report).markdown(), f"![Every case's ratio]({picture.name})"],
        "cases": [table.markdown() for table in every_case],
    }
    content = page.read_text(encoding="utf-8")
    for name, parts in blocks.items():
        start, end = f"<!-- {name}: written by make bench -->", f"<!-- end of {name} -->"
        old = re.search(f"{start}.*?{end}", content, re.DOTALL)
        if old is None:
            raise BenchmarkError(f"{page} lacks the markers {start} and {end}")
        content = content[: old.start()] + "\n\n".join((start, *parts, end)) + content[old.end() :]
    plot.draw(report, picture)
    page.write_text(content, encoding="utf-8")

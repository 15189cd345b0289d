"""Rewrites each suite's figures in docs/performance/, between its markers, and leaves the rest."""

import re
from pathlib import Path

from benchmarks import BenchmarkError
from benchmarks.harness import layouts, text
from benchmarks.harness.results import Report, SuiteResult
from benchmarks.suites import PAGES

FIGURES = re.compile(r"<!-- (\w+): written by make bench -->\n(.*?)<!-- end of \1 -->", re.DOTALL)


def update(report: Report, folder: Path) -> None:
    """Touches no page if one of them is at fault."""
    contents: dict[Path, str] = {}
    for name, suite in report.items():
        if name not in PAGES:
            raise BenchmarkError(f"the results hold a suite {name!r}, which no page has")
        page = folder / f"{PAGES[name]}.md"
        content = contents.get(page) or page.read_text(encoding="utf-8")
        old = next((block for block in FIGURES.finditer(content) if block[1] == name), None)
        if old is None:
            raise BenchmarkError(
                f"{page} lacks the markers <!-- {name}: written by make bench --> and "
                f"<!-- end of {name} -->"
            )
        figures = _figures(suite, prose=FIGURES.sub("", content))
        contents[page] = f"{content[: old.start(2)]}\n{figures}\n\n{content[old.end(2) :]}"
    for page, content in contents.items():
        page.write_text(content, encoding="utf-8")


def _figures(suite: SuiteResult, prose: str) -> str:
    tables = [table.markdown() for table in layouts.for_page(suite) if table.rows]
    notes = [*layouts.notes(suite, quotes_errors=False), *_other_conditions(suite, prose)]
    run = f"Measured on {suite['date']} by {text.markdown(text.Code(suite['command']))}."
    return "\n\n".join((*tables, " ".join((*map(text.markdown, notes), run))))


def _other_conditions(suite: SuiteResult, prose: str) -> list[str]:
    """A page states its machine and versions once. A suite that ran on others says so itself."""
    conditions = [f"Machine: {suite['machine']}."] + [
        f"{process}: {', '.join(f'{what} {version}' for what, version in facts.items())}."
        for process, facts in suite["processes"].items()
    ]
    stated = " ".join(prose.split())
    return [condition for condition in conditions if condition not in stated]

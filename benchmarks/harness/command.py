"""`python -m benchmarks`: measures, lists or reports."""

import os
import shlex
import sys
import tempfile
from argparse import Namespace
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from types import ModuleType

import numpy as np

from benchmarks import BenchmarkError, suites
from benchmarks.harness import layouts, options, pages, plot, results
from benchmarks.harness.cases import Case
from benchmarks.harness.measure import Effort
from benchmarks.harness.pool import Pool
from benchmarks.harness.results import Report, SuiteResult
from benchmarks.harness.runner import Runner
from benchmarks.harness.selection import Selection
from benchmarks.harness.text import Table, printable
from benchmarks.inputs import suitesparse
from benchmarks.inputs.graphs import Catalogue, Graph, data_directory

_ROOT = Path(__file__).resolve().parents[2]
_BUILD = _ROOT / "build" / "benchmarks"
_WHOLE_SUITES = _BUILD / "results.json"
_PARTIAL = _BUILD / "partial.json"
_PAGES = _ROOT / "docs" / "performance"

_Plan = dict[str, tuple[list[Case], list[str]]]  # each suite's cases and notes


def main(arguments: Sequence[str]) -> int:
    """Returns 0, or 1 if a case failed, or 2 for bad input."""
    known = suites.load()
    chosen = options.parse(arguments, known)
    try:
        if chosen.only_reports:
            report = _report(chosen, known)
        else:
            with tempfile.TemporaryDirectory(prefix="sparsel-bench-") as scratch:
                report = _run(chosen, known, Path(scratch))
    except (BenchmarkError, OSError) as error:
        print(f"benchmarks: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return int(any(case["failure"] for group in results.groups(report) for case in group["cases"]))


def _report(chosen: Namespace, known: Mapping[str, ModuleType]) -> Report:
    found: Report = {}
    for path in chosen.report or [_WHOLE_SUITES]:
        found |= results.load(path)
    report = {name: found[name] for name in (*known, *found) if name in found}
    for suite in report.values():
        _show_cases(suite)
    _show(layouts.means(results.groups(report)))
    if chosen.output:
        chosen.output.parent.mkdir(parents=True, exist_ok=True)
        results.save(report, chosen.output)
        plot.draw(report, chosen.output.with_suffix(".png"))
    if chosen.update_docs:
        pages.update(report, _PAGES)
    return report


def _run(chosen: Namespace, known: Mapping[str, ModuleType], scratch: Path) -> Report:
    catalogue = Catalogue(data_dir := data_directory(), scratch)
    with closing(Pool(os.environ, chosen.threads)) as pool:
        runner = Runner(
            pool,
            _effort(chosen),
            scratch,
            chosen.command,
            chosen.peer,
            chosen.match,
            chosen.profile,
        )
        plan = _plan(chosen, known, catalogue, runner)
        if chosen.list:
            rows = [[name, case.name] for name, (cases, _) in plan.items() for case in cases]
            _show(_graph_table(catalogue.stored), Table(["Suite", "Case"], rows))
            return {}
        if data_dir is None and not (chosen.graph or chosen.suitesparse or chosen.quick):
            print("SPARSEL_DATA_DIR is not set: only generated graphs are used.", file=sys.stderr)
        return _measure(plan, runner, _output(chosen))


def _effort(chosen: Namespace) -> Effort:
    if chosen.seconds is not None:
        return Effort(chosen.seconds, max_rounds=sys.maxsize)
    return Effort(0 if chosen.quick else 0.3)


def _plan(
    chosen: Namespace, known: Mapping[str, ModuleType], catalogue: Catalogue, runner: Runner
) -> _Plan:
    """Reads every input first, so that a bad one stops the run before it has taken time."""
    sources = chosen.graph + [
        str(suitesparse.fetch(name, _BUILD / "suitesparse", chosen.suitesparse_url))
        for name in chosen.suitesparse
    ]
    graphs, widths = list(dict.fromkeys(sources)), list(dict.fromkeys(chosen.width))
    for source in graphs:
        catalogue.load(source)
    plan: _Plan = {}
    peers, processes, notes = set(), set(), []
    for name in filter(lambda name: name in (chosen.suite or known), known):
        selection = Selection(catalogue, graphs, widths, chosen.quick)
        cases = list(known[name].cases(selection))
        peers |= {contender.peer for case in cases for contender in case.contenders[1:]}
        processes |= {contender.process for case in cases for contender in case.contenders}
        notes += selection.notes
        if cases := list(runner.narrowed(cases)):
            plan[name] = cases, selection.notes
    absent = {process.python_variable for process in processes if not runner.pool.offers(process)}
    for variable in sorted(filter(None, absent)):
        print(f"{variable} is not set: what runs in that Python is left out.", file=sys.stderr)
    if unknown := set(chosen.peer) - peers:
        raise BenchmarkError(f"--peer {min(unknown)!r} is none of these suites' {sorted(peers)}")
    if not plan:
        hint = f"--match {shlex.join(chosen.match)} fits none." if chosen.match else " ".join(notes)
        raise BenchmarkError(f"no case to run. {hint}")
    return plan


def _output(chosen: Namespace) -> Path:
    """A trial must not replace the results of whole suites, nor add to an earlier trial's."""
    if chosen.output:
        return chosen.output
    if chosen.is_partial:
        _PARTIAL.unlink(missing_ok=True)
        return _PARTIAL
    return _WHOLE_SUITES


def _measure(plan: _Plan, runner: Runner, output: Path) -> Report:
    output.parent.mkdir(parents=True, exist_ok=True)
    earlier = results.load(output) if output.exists() else {}
    report: Report = {}
    for name, (cases, notes) in plan.items():
        report[name] = runner.run(name, cases, notes)
        results.save(earlier | report, output)
        _show_cases(report[name])
    _show(layouts.means(results.groups(report)))
    picture = output.with_suffix(".png")
    plot.draw(earlier | report, picture)
    times = ", ".join(f"{name} {suite['seconds']:.0f} s" for name, suite in report.items())
    print(f"Wrote {output} and {picture} ({times}).")
    return report


def _graph_table(graphs: Sequence[Graph]) -> Table:
    rows = []
    for graph in graphs:
        degrees = np.diff(graph.pattern().indptr)
        figures = (graph.rows, graph.columns, graph.entries, np.median(degrees), degrees.max())
        rows.append([graph.name, *(f"{figure:,.0f}" for figure in figures)])
    header = ["Graph", "Rows", "Columns", "Entries", "Median row", "Longest row"]
    return Table(header, rows)


def _show_cases(suite: SuiteResult) -> None:
    _show(*layouts.for_terminal(suite))
    for note in layouts.notes(suite, quotes_errors=True):
        print(printable(note), end="\n\n", flush=True)


def _show(*shown: Table) -> None:
    for table in shown:
        if table.rows:
            print(table.plain(), end="\n\n", flush=True)

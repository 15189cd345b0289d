"""The text that ends a profiled run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Row(NamedTuple):
    operation: str
    served_by: str
    why: str
    where: str = ""


class Spent(NamedTuple):
    """The wall time of the processes that made calls, and how much of it came before the first."""

    seconds: float
    starting: float
    processes: int


def lines(totals: Mapping[Row, Sequence[float]], spent: Spent) -> list[str]:
    notes = sorted(row.why for row in totals if not row.operation)
    rows = sorted((row for row in totals if row.operation), key=lambda row: -totals[row][1])
    if not rows:
        nothing = f"No call reached sparsel in {spent.seconds:.2f} s, not counting collectives."
        return [f"{nothing} `sparsel info` lists what it takes over.", *notes]
    width = max(len("operation"), *(len(row.operation) for row in rows))
    table = [f"{'operation':<{width}}  {'calls':>9}  {'time (ms)':>11}  served by  why"]
    for row in rows:
        calls, seconds = totals[row]
        why = f"{row.why} (at {row.where})" if row.where else row.why
        figures = f"{calls:9.0f}  {seconds * 1e3:11.1f}"
        table.append(f"{row.operation:<{width}}  {figures}  {row.served_by:9}  {why}")
    ours = sum(totals[row][1] for row in rows if row.served_by == "sparsel")
    left = sum(totals[row][1] for row in rows) - ours
    return [*_shares(spent, ours, left), "", *table, *notes]


def _shares(spent: Spent, ours: float, left: float) -> list[str]:
    whole = max(spent.seconds, spent.starting + ours + left)  # Threads may work side by side.
    parts = {
        "in sparsel's kernels": ours,
        "in calls that it left to the original": left,
        "before the first call, as in imports and loading": spent.starting,
        "elsewhere, as in dense layers and Python": whole - spent.starting - ours - left,
    }
    summed = f", summed over {spent.processes} processes" if spent.processes > 1 else ""
    shares = (f"{seconds:9.2f} s {seconds / whole:5.0%}  {part}" for part, seconds in parts.items())
    return [f"{spent.seconds:9.2f} s of wall time{summed}", *shares]


def rewrite_lines(records: list[str]) -> list[str]:
    """TensorFlow optimizes each graph twice, and may trace it again, so a node counts only once."""
    nodes: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for fields in (record.split("\t") for record in records):
        if len(fields) == 3:  # Otherwise its process died while writing.
            nodes[fields[0], fields[2]].add(fields[1])
    width = max(len(name) for name in ["rewrite", *(rewrite for rewrite, _ in nodes)])
    lines = ["", f"{'rewrite':<{width}}  {'nodes':>5}  outcome"]
    for (rewrite, why_not), names in sorted(nodes.items()):
        outcome = f"left alone: {why_not}" if why_not else "rewritten"
        where = min(names) + (", ..." if len(names) > 1 else "")
        lines.append(f"{rewrite:<{width}}  {len(names):5}  {outcome} (at {where})")
    return lines

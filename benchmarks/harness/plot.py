"""One picture of a report: every case, the geometric means and the targets."""

import textwrap
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from benchmarks.harness import results, text
from benchmarks.harness.results import Report


def draw(report: Report, path: Path) -> None:
    rows = [summary for summary in results.summaries(report) if summary.ratios]
    figure = Figure(figsize=(10, 1.2 + 0.36 * len(rows)), layout="constrained")
    axes = figure.subplots()
    random = np.random.default_rng(0)
    for place, row in enumerate(rows):
        heights = place + random.uniform(-0.22, 0.22, len(row.ratios))
        colours = ["tab:red" if ratio < 1 else "tab:blue" for ratio in row.ratios]
        axes.scatter(row.ratios, heights, s=9, c=colours, alpha=0.5, linewidths=0)
    aims = [(row.target, place) for place, row in enumerate(rows) if row.target]
    if aims:
        targets, places = np.transpose(aims)
        axes.scatter(targets, places, s=260, c="tab:orange", marker="|", label="target")
    means = [row.mean for row in rows]
    axes.scatter(means, range(len(rows)), s=28, c="black", marker="D", label="geometric mean")
    axes.axvline(1, color="grey", linewidth=0.8)

    labels = [
        f"{textwrap.shorten(row.group['title'], 40, placeholder=' ...')}\n"
        f"against {row.comparison}: {text.ratio(row.mean)}"
        for row in rows
    ]
    axes.set_yticks(range(len(rows)), labels, fontsize=8)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel("The peer's time over sparsel's, one dot for each case")
    axes.grid(axis="x", alpha=0.25)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    figure.savefig(path, dpi=90)

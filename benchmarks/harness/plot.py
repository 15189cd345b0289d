"""One picture of a report: every case, and the geometric means."""

import textwrap
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from benchmarks.harness import results, text
from benchmarks.harness.results import Report


def draw(report: Report, path: Path) -> None:
    rows = [
        (group["title"], comparison, results.medians(group["cases"], comparison))
        for group in results.groups(report)
        for comparison in results.compared(group)
    ]
    figure = Figure(figsize=(10, 1.2 + 0.36 * len(rows)), layout="constrained")
    axes = figure.subplots()
    random = np.random.default_rng(0)
    for place, (_, _, ratios) in enumerate(rows):
        heights = place + random.uniform(-0.22, 0.22, len(ratios))
        colours = ["tab:red" if ratio < 1 else "tab:blue" for ratio in ratios]
        axes.scatter(ratios, heights, s=9, c=colours, alpha=0.5, linewidths=0)
    means = [geometric_mean(ratios) for _, _, ratios in rows]
    axes.scatter(means, range(len(rows)), s=28, c="black", marker="D", label="geometric mean")
    axes.axvline(1, color="grey", linewidth=0.8)

    labels = [
        f"{textwrap.shorten(title, 40, placeholder=' ...')}\nagainst {peer}: {text.ratio(mean)}"
        for (title, peer, _), mean in zip(rows, means, strict=True)
    ]
    axes.set_yticks(range(len(rows)), labels, fontsize=8)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel("The peer's time over sparsel's, one dot for each case")
    axes.grid(axis="x", alpha=0.25)
    figure.legend(loc="outside upper right", frameon=False)
    figure.savefig(path, dpi=90)

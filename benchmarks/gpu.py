"""Checks and times the GPU kernels, and prints a table for each kind of work."""

import argparse
import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import torch

from benchmarks import BenchmarkError
from benchmarks.harness.gpu_timing import copy_bandwidth
from benchmarks.suites.gpu import Bench, Figure, jagged, spmm, steps, tables, updates
from sparsel._ops import backends

PARTS: dict[str, Callable[[Bench], Iterable[Figure]]] = {
    "spmm": spmm.report,
    "steps": steps.report,
    "tables": tables.report,
    "updates": updates.report,
    "jagged": jagged.report,
}


def _device() -> str:
    for device in backends.gpu_libraries():
        if torch.get_device_module(device).is_available():
            return device
    raise BenchmarkError("this needs a card, sparsel built for it, and SPARSEL_BACKEND=gpu")


def run(options: argparse.Namespace) -> None:
    device = _device()
    torch.manual_seed(0)
    bench = Bench(device, copy_bandwidth(device), options.graph, options.width)
    name = "The emulator" if bench.is_trial else torch.get_device_module(device).get_device_name()
    print(
        f"{name}, {bench.bandwidth / 1e6:.2f} TB/s, torch {torch.__version__}. "
        "Times in microseconds."
    )
    figures: dict[tuple[str, str], Figure] = {}
    for part in options.only:
        for figure in PARTS[part](bench):
            figures[figure.work, figure.measure] = figure
            if options.json:
                options.json.write_text(json.dumps([each._asdict() for each in figures.values()]))
    print("\nGeometric means:\n")
    for figure in figures.values():
        print(f"- {figure.work}, {figure.measure}: {figure.value:.2f} in {figure.cases} cases")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--graph", nargs="+", help="as for python -m benchmarks")
    parser.add_argument("--width", nargs="+", type=int, help="for SpMM")
    parser.add_argument("--json", type=Path, help="write the means there, as they come")
    try:
        run(parser.parse_args())
    except BenchmarkError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()

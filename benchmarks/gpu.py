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
    figures = []
    for part in options.only:
        for figure in PARTS[part](bench):
            print(f"\nGeometric mean: {figure.value:.2f} ({figure.measure})", flush=True)
            figures.append(figure._asdict())
            if options.json:
                options.json.write_text(json.dumps(figures, indent=2))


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

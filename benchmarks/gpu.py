"""Checks and times SpMM, table lookups and jagged copies on a card, and prints a table of each.

The lookups and the copies have never been timed on one.
"""

import argparse
import sys

import torch

from benchmarks import BenchmarkError
from benchmarks.harness.gpu_timing import copy_bandwidth
from benchmarks.suites.gpu import fbgemm_calls, jagged, spmm, tables
from sparsel._ops import backend_name

_PARTS = ["spmm", "tables", "jagged"]


def run(options: argparse.Namespace) -> None:
    if not torch.cuda.is_available() or backend_name("cuda") != "gpu":
        raise BenchmarkError("this needs a CUDA card, and sparsel built with SPARSEL_GPU=cuda")
    torch.manual_seed(0)
    bandwidth = copy_bandwidth()
    print(
        f"{torch.cuda.get_device_name()}, {bandwidth / 1e6:.2f} TB/s, torch {torch.__version__}. "
        "Times in microseconds."
    )
    if "spmm" in options.only:
        spmm.report(options.graph, options.width, bandwidth)
    if "tables" in options.only:
        fbgemm_calls.report("Table lookups", tables.calls(), bandwidth)
    if "jagged" in options.only:
        fbgemm_calls.report("Jagged copies", jagged.calls(), bandwidth)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--graph", nargs="+", help="for SpMM, as for python -m benchmarks")
    parser.add_argument("--width", nargs="+", type=int, default=spmm.WIDTHS, help="for SpMM")
    try:
        run(parser.parse_args())
    except BenchmarkError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()

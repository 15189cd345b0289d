"""The command line of `python -m benchmarks`."""

import argparse
import math
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType

from benchmarks.inputs.suitesparse import COLLECTION_URL

_ENVIRONMENT = """environment:
  SPARSEL_DATA_DIR           a directory of .npz and .mtx graphs, which join the generated ones
  SPARSEL_ORIGINAL_PYTHON    the python of an environment that holds the original torch_sparse
  SPARSEL_TENSORFLOW_PYTHON  that of one with TensorFlow, sparsel_tensorflow and SciPy
  SPARSEL_ZENTF_PYTHON       that of one with zentf, its TensorFlow and SciPy
"""


def parse(arguments: Sequence[str], suites: Mapping[str, ModuleType]) -> argparse.Namespace:
    listing = "".join(f"  {name:<19}{suite.__doc__}\n" for name, suite in suites.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Check sparsel's results, then time it in turn with its peers.",
        epilog=f"suites:\n{listing}\n{_ENVIRONMENT}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )

    what = parser.add_argument_group("what to measure (each option takes one value or several)")
    for option, metavar, kind, explanation in (
        ("--suite", "NAME", str, "see the list below; default: all"),
        ("--graph", "GRAPH", str, "a .mtx or .npz file, powerlaw-2M, mesh-500k, or a data name"),
        ("--suitesparse", "NAME", str, "a matrix to download once, as Name or Group/Name"),
        ("--width", "K", _count, "the dense operand's width, whatever the graph's size"),
        ("--peer", "NAME", str, "time only these peers, such as torch_sparse or embedding_bag"),
        ("--match", "TEXT", str, "only cases whose name holds this text, such as mean or bf16"),
    ):
        what.add_argument(
            option,
            nargs="+",
            action="extend",
            default=[],
            type=kind,
            choices=suites if option == "--suite" else None,
            metavar=metavar,
            help=explanation,
        )

    how = parser.add_argument_group("how").add_argument
    how("--quick", action="store_true", help="one small graph, one width, three rounds")
    how(
        "--threads",
        type=_count,
        default=len(os.sched_getaffinity(0)),
        metavar="N",
        help="for every contender; default: %(default)s",
    )
    how(
        "--seconds",
        type=_duration,
        metavar="S",
        help="go on with each case's rounds for this long, for a narrower spread",
    )
    how("--profile", action="store_true", help="also show each case's time in sparsel's kernels")
    how("--suitesparse-url", default=COLLECTION_URL, metavar="URL", help="default: %(default)s")

    output = parser.add_argument_group("output").add_argument
    output("--list", action="store_true", help="show the graphs and cases, and measure nothing")
    output(
        "--output",
        type=Path,
        metavar="FILE",
        help="the JSON file in which the suites that ran replace their earlier results; the plot "
        "goes beside it. Default: build/benchmarks/results.json, or a fresh partial.json there "
        "if the cases are not the suites' own",
    )
    output(
        "--report",
        nargs="*",
        type=Path,
        metavar="FILE",
        help="measure nothing; show the results in these files, merged (default: results.json)",
    )
    output(
        "--update-docs",
        action="store_true",
        help="as --report, and rewrite those suites' tables in docs/performance/",
    )

    chosen = parser.parse_args(arguments)
    narrowing = (chosen.graph, chosen.suitesparse, chosen.width, chosen.peer, chosen.match)
    chosen.is_partial = chosen.quick or any(narrowing)
    chosen.only_reports = chosen.report is not None or chosen.update_docs
    if chosen.only_reports and (chosen.is_partial or chosen.suite):
        parser.error("--report and --update-docs show earlier results; measure in a separate run")
    if chosen.output and chosen.output.suffix != ".json":
        parser.error(f"--output must end in .json, got {chosen.output}")
    chosen.command = _repeating_command(parser.prog, arguments)
    return chosen


def _repeating_command(program: str, arguments: Sequence[str]) -> str:
    """What a report gives its readers to run, which is of no use with the writer's own output."""
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--output")
    return f"{program} {shlex.join(parser.parse_known_args(arguments)[1])}".strip()


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"need a whole number above 0, got {text!r}")
    return int(text)


def _duration(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"need a number of seconds, 0 or more, got {text!r}")
    return float(text)

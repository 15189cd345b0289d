"""Prints a table of PyG's own examples, timed with and without sparsel."""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks.harness import text

# An example with its arguments, its data, and the steps that are timed: whole epochs where an
# epoch is short, so that the example's own evaluation counts.
EXAMPLES = (
    ("gcn.py", "Cora", 150),
    ("gcn.py --dataset PubMed", "PubMed", 60),
    ("gat.py", "Cora", 60),
    ("agnn.py", "Cora", 60),
    ("arma.py", "Cora", 40),
    ("link_pred.py", "Cora", 60),
    ("ppi.py", "PPI", 6),
    ("film.py", "PPI", 4),
    ("mutag_gin.py", "MUTAG", 160),
    ("pna.py", "ZINC", 12),
    ("rgcn.py", "AIFB", 20),
    ("lightgcn.py", "AmazonBook", 2),
    ("graph_saint.py", "Flickr", 10),
    ("hetero/hetero_conv_dblp.py", "DBLP", 6),
    ("hetero/hgt_dblp.py", "DBLP", 10),
)


def _run(folder: Path, example: str, steps: int, has_sparsel: bool) -> dict[str, Any]:
    script, *arguments = example.split()
    command = [sys.executable, "-m", f"{__package__}.timed", str(steps), str(folder / script)]
    environment = os.environ | {"SPARSEL_DISABLE": str(int(not has_sparsel))}
    result = subprocess.run([*command, *arguments], env=environment, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{example} failed:\n{result.stderr}")
    return dict(json.loads(result.stdout.splitlines()[-1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the examples/ folder of PyG's source")
    parser.add_argument("--match", default="", help="only the examples whose name holds this")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    print("| Example | Data | PyG's step | With sparsel | Speed-up |\n|---|---|--:|--:|--:|")
    for example, data, steps in (each for each in EXAMPLES if options.match in each[0]):
        runs: dict[bool, list[dict[str, Any]]] = {False: [], True: []}
        for turn in range(2 * options.rounds):
            has_sparsel = turn % 4 in (1, 2)
            runs[has_sparsel].append(_run(options.folder, example, steps, has_sparsel))
        first_losses = zip(runs[False][0]["losses"][:3], runs[True][0]["losses"], strict=False)
        if not all(math.isclose(*pair, rel_tol=1e-3) for pair in first_losses):
            sys.exit(f"{example}: the first losses differ")
        theirs, ours = ([run["seconds"] / steps for run in runs[side]] for side in (False, True))
        ratio = statistics.median(a / b for a, b in zip(theirs, ours, strict=True))
        times = " | ".join(text.duration(statistics.median(side)) for side in (theirs, ours))
        print(f"| `{example}` | {data} | {times} | {text.ratio(ratio)} |", flush=True)


main()

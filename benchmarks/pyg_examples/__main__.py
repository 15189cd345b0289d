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
    ("gcn.py", "Cora", 50),
    ("gcn.py --dataset PubMed", "PubMed", 20),
    ("gat.py", "Cora", 40),
    ("agnn.py", "Cora", 40),
    ("arma.py", "Cora", 15),
    ("link_pred.py", "Cora", 40),
    ("ppi.py", "PPI", 6),
    ("film.py", "PPI", 4),
    ("mutag_gin.py", "MUTAG", 160),
    ("pna.py", "ZINC", 12),
    ("rgcn.py", "AIFB", 20),
    ("lightgcn.py", "AmazonBook", 2),
    ("graph_saint.py", "Flickr", 10),
    ("hetero/hetero_conv_dblp.py", "DBLP", 6),
    ("hetero/hgt_dblp.py", "DBLP", 4),
)
# Seconds. An example whose steps take longer is run once on each side.
_SLOW_STEP = 1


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
    parser.add_argument(
        "--match", nargs="+", default=[""], help="only names that hold one of these"
    )
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    print("| Example | Data | PyG's step | With sparsel | Speed-up |\n|---|---|--:|--:|--:|")
    chosen = [each for each in EXAMPLES if any(part in each[0] for part in options.match)]
    for example, data, steps in chosen:
        runs: dict[bool, list[dict[str, Any]]] = {False: [], True: []}
        for turn in range(2 * options.rounds):
            has_sparsel = turn % 4 in (1, 2)
            runs[has_sparsel].append(_run(options.folder, example, steps, has_sparsel))
            if has_sparsel and runs[False][0]["seconds"] > steps * _SLOW_STEP:
                break
        first_losses = zip(runs[False][0]["losses"][:3], runs[True][0]["losses"], strict=False)
        if not all(math.isclose(*pair, rel_tol=1e-3) for pair in first_losses):
            sys.exit(f"{example}: the first losses differ")
        theirs, ours = ([run["seconds"] / steps for run in runs[side]] for side in (False, True))
        ratio = statistics.median(a / b for a, b in zip(theirs, ours, strict=True))
        times = " | ".join(text.duration(statistics.median(side)) for side in (theirs, ours))
        print(f"| `{example}` | {data} | {times} | {text.ratio(ratio)} |", flush=True)


main()

"""Prints a table of other people's recommenders, timed in turns with and without sparsel."""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from benchmarks.harness import text
from benchmarks.recommenders.programs import PROGRAMS

_TURNS = 5
_FEW_STEPS = 3  # In a turn of a peer whose weights are not compared.
_HUGE_PAGES = {"THP_MEM_ALLOC_ENABLE": "1"}
# Each peer's title, whether its optimizer is fused, and its environment.
_PEERS: list[tuple[str, bool, dict[str, str]]] = [
    ("torch", False, {}),
    ("Huge pages", False, _HUGE_PAGES),
    ("`fused=True`", True, {}),
    ("Both", True, _HUGE_PAGES),
]


class _Worker:
    def __init__(self, folder: Path, launcher: list[str], arguments: list[str], more: dict) -> None:
        folder.mkdir()
        self._folder = folder
        paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, *launcher, "-m", f"{__package__}.worker", *arguments],
                cwd=folder,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)} | more,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def answer(self) -> list[float]:
        assert self.process.stdout is not None
        if not (line := self.process.stdout.readline()):
            sys.exit((self._folder / "log").read_text()[-3000:])
        return list(json.loads(line))

    def seconds(self, steps: int) -> float:
        print(steps, file=self.process.stdin, flush=True)
        return statistics.median(self.answer())

    def weights(self) -> list[torch.Tensor]:
        self.process.communicate("0\n")
        return list(torch.load(self._folder / "weights.pt"))


def _row(name: str, steps: int, has_rivals: bool) -> str:
    is_sparse = name.startswith("DLRM")  # Torch has no fused step for sparse gradients.
    peers = _PEERS[: (2 if is_sparse else 4) if has_rivals else 1]
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        workers = [_Worker(folder / "ours", ["-m", "sparsel", "run"], [name], {})]
        for at, (_, is_fused, more) in enumerate(peers):
            workers.append(_Worker(folder / str(at), [], [name] + ["fused"] * is_fused, more))
        for worker in workers:
            stack.callback(worker.process.kill)
        for worker in workers:
            worker.answer()
        times: list[list[float]] = [[] for _ in workers]
        compared = [*workers[:2], *workers[4:]]  # The last shows what torch's own rounding does.
        for turn in range(_TURNS):
            for at, worker in list(enumerate(workers))[:: -1 if turn % 2 else 1]:
                times[at].append(
                    worker.seconds(steps // _TURNS if worker in compared else _FEW_STEPS)
                )
        ours, theirs, *fused = (
            torch.cat([weights.flatten() for weights in each.weights()]).double()
            for each in compared
        )
    ratios = [
        text.ratio(statistics.median(a / b for a, b in zip(each, times[0], strict=True)))
        for each in times[1:]
    ]
    cells = [
        name,
        f"{ours.numel() * 4 / 1e6:.0f}",
        *(text.duration(statistics.median(times[at])) for at in (1, 0)),
        *ratios,
        *[""] * (len(_PEERS) - len(ratios)),
        " / ".join(f"{(each - theirs).norm() / theirs.norm():.0e}" for each in (ours, *fused)),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--match", nargs="+", default=[""], help="only names that hold one of these"
    )
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--torch-only", action="store_true", help="leave out the other peers")
    options = parser.parse_args()

    peers = [f"Over {_PEERS[0][0]}", *(title for title, *_ in _PEERS[1:])]
    titles = ["Program", "MB", "torch's step", "With sparsel", *peers, "Weights differ by"]
    print(f"| {' | '.join(titles)} |\n|---|{'--:|' * (len(titles) - 1)}")
    for name in PROGRAMS:
        if name.startswith("DLRM") and "SPARSEL_DLRM_DIR" not in os.environ:
            print(f"{name} needs SPARSEL_DLRM_DIR, a checkout of DLRM", file=sys.stderr)
        elif any(part in name for part in options.match):
            print(_row(name, max(options.steps, _TURNS), not options.torch_only), flush=True)


main()

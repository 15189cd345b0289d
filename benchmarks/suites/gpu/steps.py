"""Whole training steps of unchanged PyG models on a plain edge_index, with and without sparsel."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import torch
from torch.nn.functional import cross_entropy

from benchmarks import BenchmarkError
from benchmarks.harness.gpu_timing import time_in_turn
from benchmarks.inputs.graphs import Catalogue, Graph, data_directory
from benchmarks.suites.gpu import Bench, Figure
from benchmarks.suites.pyg.steps import seeded, shuffled_edges

_MODELS = ("GCN", "GraphSAGE", "GAT", "GATv2")
_COMPANIONS = ("torch_sparse", "torch_scatter", "torch_cluster", "pyg_lib")
_WIDTH = 64
_TOLERANCE = 2e-3


def _measure(name: str, graph: Graph, device: str) -> dict[str, Any]:
    from benchmarks.suites.pyg import models

    torch.manual_seed(0)
    model = models.Model(models.LAYERS[name], _WIDTH, _WIDTH, _WIDTH)
    seeded(model)
    x, y = torch.randn(graph.rows, _WIDTH), torch.arange(graph.rows) % _WIDTH
    model.to(device)
    x, y, edges = (each.to(device) for each in (x, y, shuffled_edges(graph)))
    step = partial(models.trainer(model), lambda: cross_entropy(model(x, edges), y))
    if device != "cpu":
        torch.accelerator.reset_peak_memory_stats()
    loss = step().item()
    gradient = torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])
    times = time_in_turn({"step": step}, device, rounds=3, replays=False)["step"]
    memory = None if device == "cpu" else torch.accelerator.max_memory_allocated()
    return {"result": [loss, *gradient.tolist()], "time": median(times), "memory": memory}


def _side(bench: Bench, graph: str, is_ours: bool) -> dict[str, dict[str, Any]]:
    through = ["-m", "sparsel", "run"] if is_ours else []
    command = [sys.executable, *through, "-m", __name__, bench.device, graph]
    env = os.environ if is_ours else os.environ | {"SPARSEL_DISABLE": "1"}
    side = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True)
    if side.returncode != 0:
        raise BenchmarkError(f"the steps {'with' if is_ours else 'without'} sparsel have failed")
    return dict(json.loads(side.stdout.splitlines()[-1]))


def report(bench: Bench) -> Iterator[Figure]:
    print(
        "\nTraining steps:\n\n| Model | Graph | sparsel | PyG | Speed-up | Memory over PyG's |\n"
        "|---|---|--:|--:|--:|--:|"
    )
    ratios, memories = [], []
    for graph in bench.graphs or ["powerlaw-9k" if bench.is_trial else "powerlaw-4M"]:
        ours, theirs = _side(bench, graph, True), _side(bench, graph, False)
        for name in _MODELS:
            mine, other = ours[name], theirs[name]
            actual, expected = torch.tensor(mine["result"]), torch.tensor(other["result"])
            for what, part in (("loss", slice(1)), ("gradient", slice(1, None))):
                if not (actual - expected)[part].norm() <= _TOLERANCE * expected[part].norm():
                    raise BenchmarkError(f"the {what} of {name} differs from PyG's")
            ratios.append(other["time"] / mine["time"])
            memories += [mine["memory"] / other["memory"]] if mine["memory"] else []
            cells = f"{mine['time']:.0f} | {other['time']:.0f} | {ratios[-1]:.2f}"
            memory = f"{memories[-1]:.2f}" if memories else ""
            print(f"| {name} | {graph} | {cells} | {memory} |", flush=True)
    work = "A step of GCN, GraphSAGE, GAT and GATv2"
    yield Figure.of(work, "speed-up over PyG", ratios, 3)
    if memories:
        yield Figure.of(work, "memory over PyG's", memories, 0.25, is_limit=True)


def _main(device: str, name: str) -> None:
    if os.environ.get("SPARSEL_DISABLE"):  # Or PyG would find our companions.
        sys.modules.update(dict.fromkeys(_COMPANIONS))  # type: ignore[arg-type]
    with tempfile.TemporaryDirectory() as scratch:
        graph = Catalogue(data_directory(), Path(scratch)).load(name)
        print(json.dumps({model: _measure(model, graph, device) for model in _MODELS}))


if __name__ == "__main__":
    _main(*sys.argv[1:])

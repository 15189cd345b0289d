"""Runs one example for some optimizer steps: `python -m ...timed STEPS script.py [arguments]`.

Its last line holds the seconds from the second step to the last, and each step's loss.
"""

import json
import runpy
import sys
import time
from typing import Any

import torch
import torch_geometric
from torch.optim.optimizer import register_optimizer_step_post_hook

from benchmarks.pyg_examples.datasets import STAND_INS


def main() -> None:
    steps, sys.argv = int(sys.argv[1]), sys.argv[2:]
    times: list[float] = []
    losses: list[float] = []
    backward = torch.autograd.backward

    def noting_loss(loss: torch.Tensor, *args: Any, **kwargs: Any) -> None:
        losses.append(loss.item())
        backward(loss, *args, **kwargs)

    def after_step(*_: Any) -> None:
        times.append(time.perf_counter())
        if len(times) == steps + 2:
            print("\n" + json.dumps({"seconds": times[-1] - times[1], "losses": losses}))
            sys.exit()

    vars(torch_geometric.datasets).update(STAND_INS)
    vars(torch.autograd)["backward"] = noting_loss
    register_optimizer_step_post_hook(after_step)
    torch_geometric.seed_everything(0)
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()

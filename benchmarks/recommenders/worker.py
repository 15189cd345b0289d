"""Runs one program in turns: `python -m ...worker NAME [fused]`, in a folder of its own.

Each line of input is a number of steps to take, and is answered with their seconds. At 0 it saves
its weights and ends.
"""

import json
import os
import sys
import time
from typing import Any

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from benchmarks.recommenders.programs import PROGRAMS


def _refuse_network(event: str, _: Any) -> None:
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise OSError("a benchmark uses no network")


def main() -> None:
    name, is_fused = sys.argv[1], "fused" in sys.argv[2:]
    del sys.argv[1:]
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    times: list[float] = []
    wanted = 0

    def before_step(optimizer: torch.optim.Optimizer, *_: Any) -> None:
        for group in optimizer.param_groups if is_fused else []:
            group["fused"] = True

    def after_step(optimizer: torch.optim.Optimizer, *_: Any) -> None:
        nonlocal times, wanted
        times.append(time.perf_counter())
        if len(times) <= wanted:
            return
        if wanted == 0:  # As if each row had been read: torch's square root is slow on zeros.
            for state in optimizer.state.values():
                for key in state.keys() & {"exp_avg_sq", "sum"}:
                    state[key].add_(1e-8)
        print(json.dumps(torch.tensor(times, dtype=torch.float64).diff().tolist()), file=answers)
        if (wanted := int(sys.stdin.readline() or 0)) == 0:
            weights = [each.data for group in optimizer.param_groups for each in group["params"]]
            torch.save(weights, "weights.pt")
            os._exit(0)
        times = [time.perf_counter()]

    sys.addaudithook(_refuse_network)
    register_optimizer_step_pre_hook(before_step)
    register_optimizer_step_post_hook(after_step)
    torch.manual_seed(0)
    PROGRAMS[name]()


if __name__ == "__main__":
    main()

"""RANK STORE [BUILD]: a rank of a DDP job over UB, on another build's network code if given."""

import sys
from pathlib import Path

import torch
import torch.distributed as dist

from sparsel import _native

rank, store, *build = sys.argv[1:]
if build:
    usual = _native.library_path
    library = Path(*build, "src/net/libsparsel_net.so")
    _native.library_path = lambda name: library if name == "sparsel_net" else usual(name)

import sparsel.distributed  # noqa: E402


def trained(wrap, rows):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(300, 300), torch.nn.Linear(300, 1)).double()
    inputs = torch.randn(2, 16, 300).double()[rows].flatten(end_dim=-2)
    wrapped, optimizer = wrap(model), torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(5):
        optimizer.zero_grad()
        (wrapped(inputs) - inputs[:, :1]).square().mean().backward()
        optimizer.step()
    return model.state_dict()


torch.set_num_threads(1)
dist.init_process_group("sparsel", f"file://{store}", rank=int(rank), world_size=2)
assert sparsel.distributed.routes() == {1 - int(rank): "ub"}
torch.testing.assert_close(
    trained(torch.nn.parallel.DistributedDataParallel, int(rank)),
    trained(lambda model: model, slice(None)),
)
dist.destroy_process_group()

"""Models learn on sparsel what they learn on gloo. Two ranks add up alike in any order."""

import os

import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks

from sparsel._takeover import settings, starting
from tests.torch.distributed.ranks import GLOO, run_ranks


def ddp_losses(group, hook):
    torch.manual_seed(group.rank())
    layers = torch.nn.Linear(8, 300), torch.nn.BatchNorm1d(300), torch.nn.Linear(300, 1)
    model = torch.nn.parallel.DistributedDataParallel(
        torch.nn.Sequential(*layers),
        process_group=group,
        bucket_cap_mb=0.002,
        find_unused_parameters=True,
    )
    if hook:
        model.register_comm_hook(group, hook)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    inputs, losses = torch.randn(16, 8), []
    for _ in range(5):
        optimizer.zero_grad()
        loss = (model(inputs) - inputs[:, :1]).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def ddp(rank):
    real = dist.new_group(backend="gloo")
    for hook in (None, default_hooks.fp16_compress_hook):
        losses = ddp_losses(dist.group.WORLD, hook)
        assert losses == ddp_losses(real, hook)
        assert losses[-1] < losses[0]


def test_ddp():
    run_ranks(ddp, 2)


def torchrec(rank):
    import torch.distributed.checkpoint as checkpoint

    from benchmarks.suites.net import sharded_dlrm

    real = dist.new_group(backend="gloo")
    settings.request("distributed")
    starting.start(GLOO)
    stand_in = dist.new_group(backend="gloo")
    shape = sharded_dlrm.Shape(tables=3, rows=51, width=16, batch=8)

    def start(group, sharding):
        model = sharded_dlrm.model(group, sharding, shape)
        return model, sharded_dlrm.trainer(model, rank, shape)

    for sharding in ("table_wise", "column_wise", "row_wise"):
        _, step = start(real, sharding)
        expected = [step().item() for _ in range(4)]
        assert expected[-1] < expected[0]
        for name, group in (("sparsel", dist.group.WORLD), ("stand-in", stand_in)):
            model, step = start(group, sharding)
            plan = next(iter(model.plan.plan.values()))
            assert {table.sharding_type for table in plan.values()} == {sharding}
            losses = [step().item() for _ in range(2)]

            folder = os.path.join(os.environ["SHARED_FOLDER"], sharding + name)
            checkpoint.save(model.state_dict(), checkpoint_id=folder, process_group=group)
            restored, step = start(group, sharding)
            state = restored.state_dict()
            checkpoint.load(state, checkpoint_id=folder, process_group=group)
            restored.load_state_dict(state)
            assert losses + [step().item() for _ in range(2)] == expected, (sharding, name)


def test_torchrec_with_each_sharding_and_a_checkpoint():
    run_ranks(torchrec, 2)

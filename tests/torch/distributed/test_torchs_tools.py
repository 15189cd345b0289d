"""The group is torch's own. Gloo passes the same checks, so they ask what is right."""

import os
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch import tensor
from torch.distributed import ReduceOp

import sparsel.distributed
from tests.torch.distributed.ranks import run_ranks

CPU = torch.device("cpu")
MINUTE = timedelta(minutes=1)


def is_served():
    return dist.get_backend() == "sparsel" or "SPARSEL_DISTRIBUTED" in os.environ


def group_and_backend():
    return dist.group.WORLD, dist.group.WORLD._get_backend(CPU)


def is_a_plain_group(rank):
    group = dist.group.WORLD
    assert type(group) is dist.ProcessGroup
    assert CPU in group._device_types
    assert (group.name(), group._get_backend_name()) == (dist.get_backend(), "gloo")
    group.set_timeout(MINUTE)
    assert group._get_backend(CPU).name() == dist.get_backend()


def reads_arguments_as_torch_does(rank):
    memory, ones = torch.zeros(8, dtype=torch.int64), list(tensor([1, 1]))
    dist.all_to_all_single(memory[:2], tensor([1, 2]) + 2 * rank, ones, ones)
    assert memory.tolist() == [1 + rank, 3 + rank] + [0] * 6

    for each in group_and_backend():
        x, y = tensor([rank + 1.0, 1]), torch.zeros(4)
        each.alltoall_base(y[:2], x, ones, ones, dist.AllToAllOptions()).wait()
        assert y.tolist() == [[1, 2, 0, 0], [1, 1, 0, 0]][rank]
        each.allreduce([x], ReduceOp.SUM, timeout=MINUTE).wait()
        each.alltoall_base(y[:2], x, [], [], timeout=MINUTE).wait()
        assert y.tolist() == [3 - rank] * 2 + [0, 0]
    dist.group.WORLD.barrier(timeout=MINUTE).wait()


def sums_an_expanded_tensor(rank):
    if is_served():  # Gloo would write past its one element.
        x = tensor([rank + 1.0]).expand(4)
        dist.all_reduce(x)
        assert x.tolist() == [3] * 4


def has_works_that_answer(rank):
    x = torch.ones(2)
    work = dist.all_reduce(x, async_op=True)
    deadline = time.monotonic() + 30
    while not work.is_completed():
        assert time.monotonic() < deadline
    assert [each.tolist() for each in work.result()] == [[2, 2]]
    assert work.get_future().wait()[0].tolist() == [2, 2]
    work = dist.irecv(x) if rank else dist.isend(x, 1)
    work.wait()
    assert rank == 0 or work._source_rank() == 0

    group = dist.new_group()
    work = dist.irecv(x, 0, group) if rank else dist.isend(x + 1, 1, group)
    while rank and x[1] != 3:
        assert time.monotonic() < deadline
    dist.barrier(group)
    dist.destroy_process_group(group)
    work.wait()
    assert x.tolist() == [2 + rank] * 2


def pairs_the_group_with_its_backend(rank):
    group, backend = group_and_backend()
    before, x = group._get_sequence_number_for_group(), tensor([rank + 1.0])
    (group, backend)[rank].allreduce([x]).wait()
    (backend, group)[rank].barrier().wait()
    (backend.send if rank else group.recv)([x], 1 - rank, 0).wait()
    assert x.item() == 3
    assert group._get_sequence_number_for_group() == before + 3
    assert backend._get_sequence_number_for_group() == before + 3


def keeps_sparse_work_in_its_place(rank):
    if dist.get_backend() == "gloo":
        x = torch.ones(300_000).to_sparse()
        work = dist.all_reduce(x, async_op=True)
        dist.barrier()
        assert work.is_completed()
        assert x.to_dense().eq(2).all()


def takes_fake_tensors(rank):
    import torch.distributed._tools.fake_collectives
    from torch._subclasses.fake_tensor import FakeTensorMode

    with FakeTensorMode():
        x = torch.ones(4)
        dist.all_reduce(x)
    assert x.shape == (4,)


def is_traced(rank):
    from torch.fx.experimental.proxy_tensor import make_fx

    def doubled_sum(x):
        x = x * 2
        dist.all_reduce(x)
        return x

    graph = make_fx(doubled_sum)(torch.ones(1))
    assert "c10d.allreduce_" in graph.code
    total = graph(tensor([rank + 1.0]))
    dist.barrier()  # The graph does not hold the wait.
    assert total.item() == 6
    for fullgraph in (True, False):
        compiled = torch.compile(doubled_sum, backend="aot_eager", fullgraph=fullgraph)
        assert compiled(tensor([rank + 1.0])).item() == 6


def calls_hooks(rank):
    group, calls = dist.group.WORLD, []
    if hasattr(group, "register_pre_hook"):  # From torch 2.14
        group.register_pre_hook(1, lambda _: calls.append("before"))
        group.register_post_hook(2, lambda _: calls.append("after"))
        dist.all_reduce(torch.ones(1))
        group.unregister_pre_hook(1)
        group.unregister_post_hook(2)
        assert calls == ["before", "after"]

        os.environ["TORCH_DIST_NAN_CHECK"] = "1"
        checked = dist.new_group()
        del os.environ["TORCH_DIST_NAN_CHECK"]
        with pytest.raises(RuntimeError, match="NaN"):
            dist.all_reduce(tensor([torch.nan]), group=checked)


def splits_and_merges(rank):
    if not is_served():  # Torch 2.10 connects two gloos under one name, and may hang.
        return
    world = dist.group.WORLD
    alone = world.split_group([1], group_name="alone")
    assert (alone is None) if rank == 0 else (alone.rank(), alone.size()) == (0, 1)
    both = world.split_group([0, 1], group_name="both")
    own = both.split_group([rank], group_name=f"own{rank}")
    store = dist.PrefixStore("merged", world.get_group_store())
    for group, name in ((both, "both"), (own.merge_remote_group(store, 2, MINUTE, "new"), "new")):
        x = tensor([rank + 1.0])
        dist.all_reduce(x, group=group)
        assert (x.item(), group.group_name, group.name()) == (3, name, dist.get_backend())
        assert [*sparsel.distributed.routes(group).values()] == ["shm"]


def loads_a_state_from_rank_0(rank):
    from torch.distributed.checkpoint.state_dict import StateDictOptions, set_model_state_dict

    model = torch.nn.Linear(1, 1, bias=False)
    options = StateDictOptions(full_state_dict=True, broadcast_from_rank0=True)
    set_model_state_dict(model, {} if rank else {"weight": tensor([[7.0]])}, options=options)
    assert model.weight.item() == 7


def shards_a_model_and_saves_it(rank):
    from torch.distributed import checkpoint
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor

    grid = dist.init_device_mesh("cpu", (1, 2), mesh_dim_names=("one", "two"))
    whole = torch.arange(9.0).view(3, 3)
    left, right = (distribute_tensor(whole, grid, [Replicate(), Shard(dim)]) for dim in (1, 0))
    assert torch.equal((left @ right).full_tensor(), whole @ whole)

    def new_model():
        torch.manual_seed(0)
        return torch.nn.Linear(3, 5)

    plain, sharded, restored = new_model(), new_model(), new_model()
    for model, x in ((plain, whole[:2]), (fully_shard(sharded, mesh=grid["two"]), whole[rank])):
        model(x).square().mean().backward()
        torch.optim.SGD(model.parameters(), lr=0.1).step()
    folder = os.path.join(os.environ["SHARED_FOLDER"], "checkpoint")
    checkpoint.async_save(sharded.state_dict(), checkpoint_id=folder).result()
    checkpoint.load(restored.state_dict(), checkpoint_id=folder)
    torch.testing.assert_close(restored.state_dict(), plain.state_dict())


def shows_in_the_profiler(rank):
    with torch.profiler.profile(record_shapes=True) as profile:
        dist.all_reduce(torch.ones(3))
        dist.broadcast(torch.ones(2, 2), 0, async_op=True).wait()
        dist.send(torch.ones(5), 1) if rank == 0 else dist.recv(torch.ones(5), 0)
    prefix = f"{dist.get_backend()}:"
    events = [each for each in profile.events() if each.name.startswith(prefix)]
    assert [(each.name.removeprefix(prefix), each.input_shapes) for each in events] == [
        ("all_reduce", [[3]]),
        ("broadcast", [[2, 2]]),
        (("send", "recv")[rank], [[5]]),
    ]
    assert all(each.is_async and each.time_range.elapsed_us() > 0 for each in events)


def all_checks(rank):
    for check in (
        is_a_plain_group,
        reads_arguments_as_torch_does,
        sums_an_expanded_tensor,
        has_works_that_answer,
        pairs_the_group_with_its_backend,
        keeps_sparse_work_in_its_place,
        is_traced,
        takes_fake_tensors,
        calls_hooks,
        splits_and_merges,
        loads_a_state_from_rank_0,
        shards_a_model_and_saves_it,
        shows_in_the_profiler,
    ):
        check(rank)


@pytest.mark.parametrize(
    ("backend", "env"),
    [("sparsel", {}), ("gloo", {"SPARSEL_DISTRIBUTED": "1"}), ("gloo", {})],
    ids=["sparsel", "standing in", "gloo"],
)
def test_torchs_tools(backend, env):
    run_ranks(all_checks, 2, env=env, backend=backend)

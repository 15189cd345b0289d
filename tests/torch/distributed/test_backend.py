"""What gloo cannot be the judge of. Starting ranks takes longer than any one of these checks."""

import gc
import os
import time
import weakref
from contextlib import nullcontext
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp
from torch.distributed import _functional_collectives as functional

import sparsel.distributed
from tests.torch.distributed.ranks import run_ranks


def equal(actual, expected):
    return torch.equal(actual, torch.as_tensor(expected, dtype=actual.dtype).expand_as(actual))


def is_itself(rank):
    assert dist.get_backend() == "sparsel"
    assert sparsel.distributed.routes() == dict.fromkeys({0, 1, 2} - {rank}, "shm")
    assert dist.group.WORLD.name() == "sparsel"
    gathered = [None] * 3
    dist.all_gather_object(gathered, {"rank": rank})
    assert gathered == [{"rank": peer} for peer in range(3)]


def gives_every_rank_the_same_bits(rank):
    terms = torch.randn(3, 100_000, generator=torch.Generator().manual_seed(0))
    for count in (5, 100_000):
        data = terms[rank, :count].clone()
        dist.all_reduce(data, ReduceOp.AVG)
        assert torch.equal(data, ((terms[0] + terms[1] + terms[2]) / 3)[:count])


def takes_uneven_lists(rank):
    gathered = [torch.empty(peer) for peer in range(3)]
    dist.all_gather(gathered, torch.full((rank,), float(rank)))
    assert [part.tolist() for part in gathered] == [[], [1], [2, 2]]

    part = torch.empty(rank)
    dist.reduce_scatter(part, [torch.full((peer,), rank + 1.0) for peer in range(3)])
    assert equal(part, 6)

    outputs = [torch.empty(peer + rank) for peer in range(3)]
    dist.all_to_all(outputs, [torch.full((peer + rank,), 10.0 * rank + peer) for peer in range(3)])
    assert all(equal(output, 10 * peer + rank) for peer, output in enumerate(outputs))


def takes_awkward_tensors(rank):
    base = torch.full((4, 6), rank + 1.0)
    dist.all_reduce(base[:, ::2], async_op=True).wait()
    assert equal(base[:, ::2], 6)
    assert equal(base[:, 1::2], rank + 1)

    weight = torch.nn.Parameter(torch.full((2, 3), float(rank)).t())
    dist.broadcast(weight, 2)
    assert equal(weight.detach(), 2)

    with torch.inference_mode():
        frozen = torch.ones(3, 2).t()
    dist.all_reduce(frozen, async_op=True).get_future().wait()
    assert equal(frozen, 3)

    source = torch.ones(1).expand(4) if rank == 0 else torch.zeros(4)
    dist.broadcast(source, 0)
    assert equal(source, 1)
    term = torch.ones(4) if rank == 0 else torch.ones(1).expand(4)
    dist.reduce(term, 0)
    assert equal(term, 3 if rank == 0 else 1)

    varied = torch.arange(4.0) if rank == 0 else torch.zeros(1).expand(4)
    with pytest.raises(RuntimeError, match="expanded tensor cannot") if rank else nullcontext():
        dist.broadcast(varied, 0)

    narrow = torch.full((3,), rank).to(torch.float8_e4m3fn)
    dist.broadcast(narrow, 1)
    assert equal(narrow.float(), 1)

    lazy = functional.all_reduce(torch.ones(2), "sum", dist.group.WORLD)  # a wrapper subclass
    dist.all_reduce(lazy)
    assert equal(lazy + 0, 9)

    both = torch.arange(3.0) + 10 * rank
    dist.all_to_all_single(both, both)
    assert equal(both, [rank, 10 + rank, 20 + rank])

    column = torch.zeros(3, 2)[:, 0]
    dist.send(torch.arange(6.0)[::2], 1) if rank == 0 else rank == 1 and dist.recv(column, 0)
    assert equal(column, [0, 2, 4] if rank == 1 else 0)
    dist.all_reduce(torch.empty(0))


def has_the_short_forms(rank):
    group, data = dist.group.WORLD, torch.tensor([float(rank)])
    group.allreduce(data, op=ReduceOp.MAX).wait()
    group.allreduce([data], ReduceOp.SUM).wait()
    group.allreduce([data]).wait()
    data += rank
    group.broadcast(data, 1).wait()
    group.barrier().wait()
    assert equal(data, 19)


def takes_torchs_keywords(rank):
    group, data = dist.group.WORLD, torch.ones(1)
    group.allreduce(tensors=[data]).wait()
    data += rank
    group.broadcast(tensor=data, root=2).wait()
    parts, others = list(torch.zeros(3, 1)), list(torch.zeros(3, 1))
    group.allgather(output_tensors=[parts], input_tensors=[data]).wait()
    group.alltoall(output_tensors=others, input_tensors=parts).wait()
    assert equal(torch.cat(others), 5)


def keeps_async_work_in_order(rank):
    data = torch.ones(50_000, dtype=torch.float64)
    works = [dist.all_reduce(data, async_op=True) for _ in range(20)]
    dist.barrier()
    assert all(work.is_completed() for work in works)
    assert equal(data, 3**20)
    assert works[0].get_future().wait()[0] is data

    released = weakref.ref(data)
    del data, works
    gc.collect()
    assert released() is None


def does_not_block_on_async_work(rank):
    data = torch.ones(1)
    if rank == 0:
        work = dist.all_reduce(data, async_op=True)
        with pytest.raises(dist.DistBackendError, match="not done after"):
            work.wait(timedelta(milliseconds=20))
        assert not work.is_completed()
        for peer in (1, 2):
            dist.send(torch.ones(1), peer)
        while not work.is_completed():
            time.sleep(0.001)
    else:
        dist.recv(torch.ones(1), 0)
        dist.all_reduce(data)
    assert equal(data, 3)


def lets_callbacks_wait_for_more_work(rank):
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    time.sleep(0.02 * rank)
    future = dist.all_reduce(torch.ones(1), async_op=True).get_future().then(again)
    assert equal(future.wait(), 9)


def lets_callbacks_wait_for_work_that_is_queued(rank):
    if rank != 0:
        dist.recv(torch.ones(1), 0)
    a, b, c = (dist.all_reduce(torch.ones(1), async_op=True).get_future() for _ in range(3))
    second = b.then(lambda _: c.wait()[0])
    first = a.then(lambda _: second.wait())
    if rank == 0:  # Only now can any of the three end.
        for peer in (1, 2):
            dist.send(torch.ones(1), peer)
    assert equal(first.wait(), 3)


def refuses_bad_calls_and_goes_on(rank):
    data = torch.ones(4)
    for error, message, call in (
        (ValueError, "4 rows cannot be split equally", lambda: dist.all_to_all_single(data, data)),
        (
            ValueError,
            r"cannot be split into \[5, -1, 0\]",
            lambda: dist.all_to_all_single(data, data, [5, -1, 0], [2, 1, 1]),
        ),
        (ValueError, "2 outputs for 3 ranks", lambda: dist.all_gather([data, data], data)),
        (ValueError, "no bitwise or of float32", lambda: dist.all_reduce(data, ReduceOp.BOR)),
        (ValueError, "no mean of uint8", lambda: dist.all_reduce(data.byte(), ReduceOp.AVG)),
        (ValueError, "root 3 is outside", lambda: dist.broadcast(data, group_src=3)),
        (NotImplementedError, "--distributed", lambda: dist.all_reduce(data.to_sparse())),
        (NotImplementedError, "torch.uint16", lambda: dist.all_reduce(data.to(torch.uint16))),
    ):
        with pytest.raises(error, match=message):
            call()
    with pytest.raises(ValueError, match="sparsel: "):  # Two causes, but one call on each rank.
        dist.all_to_all_single(data, data) if rank else dist.all_reduce(data, ReduceOp.BOR)
    work = dist.all_reduce(data, ReduceOp.BOR, async_op=True)
    with pytest.raises(ValueError, match="no bitwise or"):
        work.wait()
    dist.all_reduce(data)
    assert equal(data, 3)


def survives_a_fork(rank):
    if (child := os.fork()) == 0:
        try:
            with pytest.raises(dist.DistBackendError, match="forked child"):
                dist.barrier()
            dist.destroy_process_group()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    dist.barrier()


def frees_what_a_group_held(rank):
    def held():
        dist.barrier()
        return len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task"))

    before = held()
    group = dist.new_group()
    dist.barrier(group, async_op=True).wait()
    dist.destroy_process_group(group)
    time.sleep(0.05)  # A thread is listed for a moment after it was joined.
    assert held() == before
    with pytest.raises(dist.DistBackendError, match="destroyed"):
        group.barrier()

    dist.group.WORLD.split_group([0, 1, 2], group_name="dropped").barrier().wait()
    gc.collect()
    time.sleep(0.2)
    assert held() == before


def starts_again_on_the_same_store(rank):
    store = dist.FileStore(os.path.join(os.environ["SHARED_FOLDER"], "again"), -1)
    for _ in range(2):
        dist.destroy_process_group()
        time.sleep(0.02 * rank)
        dist.init_process_group("sparsel", store=store, rank=rank, world_size=3)
        dist.barrier()


def all_checks(rank):
    for check in (
        is_itself,
        gives_every_rank_the_same_bits,
        takes_uneven_lists,
        takes_awkward_tensors,
        has_the_short_forms,
        takes_torchs_keywords,
        keeps_async_work_in_order,
        does_not_block_on_async_work,
        lets_callbacks_wait_for_more_work,
        lets_callbacks_wait_for_work_that_is_queued,
        refuses_bad_calls_and_goes_on,
        survives_a_fork,
        frees_what_a_group_held,
        starts_again_on_the_same_store,
    ):
        check(rank)


def test_backend():
    run_ranks(all_checks, 3)


def as_gloo(rank):
    assert dist.get_backend() == "gloo"
    for group in (None, dist.new_group(), dist.new_group(backend="cpu:gloo")):
        assert sparsel.distributed.routes(group) == {1 - rank: "shm"}
    dist.monitored_barrier()
    sparse = torch.eye(2)[rank].to_sparse()
    dist.all_reduce(sparse)
    assert equal(sparse.to_dense(), 1)

    bag = torch.nn.parallel.DistributedDataParallel(torch.nn.EmbeddingBag(2, 1, sparse=True))
    bag(torch.tensor([[rank]])).sum().backward()
    assert equal(bag.module.weight.grad.to_dense(), 0.5)

    if rank == 0:
        with pytest.raises(RuntimeError, match=r"Rank 1 failed to pass monitoredBarrier"):
            dist.monitored_barrier(timeout=timedelta(milliseconds=100))
    dist.barrier()


def test_standing_in_for_gloo():
    run_ranks(as_gloo, 2, env={"SPARSEL_DISTRIBUTED": "1"}, backend="gloo")


def is_ours(rank):
    assert sparsel.distributed.routes() == {1 - rank: "shm"}
    dist.barrier()


def test_standing_in_for_gloo_as_the_default_backend():
    run_ranks(
        is_ours, 2, env={"SPARSEL_DISTRIBUTED": "1", "CUDA_VISIBLE_DEVICES": ""}, backend=None
    )


def is_not_ours(rank):
    with pytest.raises(ValueError, match="does not serve"):
        sparsel.distributed.routes()
    dist.barrier()


def test_disable_leaves_gloo_alone():
    env = {"SPARSEL_DISTRIBUTED": "1", "SPARSEL_DISABLE": "1"}
    run_ranks(is_not_ours, 2, env=env, backend="gloo")

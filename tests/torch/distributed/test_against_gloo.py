"""Every call gives what it gives on gloo. Values are small integers, so sums are exact."""

import itertools
import warnings

import torch
import torch.distributed as dist
from torch.distributed import ReduceOp
from torch.distributed import _functional_collectives as functional

from tests.torch.distributed.ranks import run_ranks

NUMBERS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.int64, torch.int32, torch.int8, torch.uint8]


def values(group, *shape, dtype=torch.float32):
    seed = torch.Generator().manual_seed(group.rank() + 100 * sum(shape))
    return torch.randint(3, shape, generator=seed).to(dtype)


def all_reduce(group, count):
    cases = [(torch.float32, ReduceOp.SUM), (torch.complex64, ReduceOp.SUM)]
    if count < 100:
        cases += itertools.product(
            NUMBERS + INTEGERS, (ReduceOp.SUM, ReduceOp.PRODUCT, ReduceOp.MIN, ReduceOp.MAX)
        )
        cases += [(torch.int32, op) for op in (ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR)]
        cases += [(torch.bool, ReduceOp.MAX), (torch.bool, ReduceOp.MIN)]
    for dtype, op in cases:
        data = values(group, count, dtype=dtype)
        dist.all_reduce(data, op, group)
        yield data


def rooted(group, count):
    last = group.size() - 1
    is_root = group.rank() == last
    data = values(group, count)
    dist.broadcast(data, last, group)
    yield data

    data = values(group, count)
    dist.reduce(data, last, group=group)
    yield data if is_root else None

    gathered = list(torch.empty(group.size(), count)) if is_root else None
    dist.gather(values(group, count), gathered, last, group)
    yield gathered

    data = torch.empty(count)
    dist.scatter(data, list(values(group, group.size(), count)) if is_root else None, last, group)
    yield data


def gathers_and_scatters(group, count):
    size = group.size()
    gathered = list(torch.empty(size, count, dtype=torch.int64))
    dist.all_gather(gathered, values(group, count, dtype=torch.int64), group)
    yield gathered

    whole = torch.empty(size * count, 2)
    dist.all_gather_into_tensor(whole, values(group, count, 2), group)
    yield whole

    part = torch.empty(count)
    dist.reduce_scatter_tensor(part, values(group, size * count), ReduceOp.MAX, group)
    yield part

    part = torch.empty(count)
    dist.reduce_scatter(part, list(values(group, size, count)), group=group)
    yield part


def all_to_all(group, count):
    size, rank = group.size(), group.rank()
    output = torch.empty(size * count)
    dist.all_to_all_single(output, values(group, size * count), group=group)
    yield output

    given = [count * ((rank + 2 * peer) % 3) for peer in range(size)]
    taken = [count * ((peer + 2 * rank) % 3) for peer in range(size)]
    output = torch.empty(sum(taken), 3)
    dist.all_to_all_single(output, values(group, sum(given), 3), taken, given, group)
    yield output


def coalesced(group, count):
    tensors = [values(group, count), values(group, count + 1)]
    gathered = [[torch.empty_like(t) for t in tensors] for _ in range(group.size())]
    dist.all_gather_coalesced(gathered, tensors, group)
    yield gathered
    dist.all_reduce_coalesced(tensors, group=group)
    yield tensors


def messages(group, count):
    size, rank = group.size(), group.rank()
    received = torch.empty(count)
    batch = [
        dist.P2POp(dist.isend, values(group, count), (rank + 1) % size, group),
        dist.P2POp(dist.irecv, received, (rank - 1) % size, group),
    ]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    yield received

    received = torch.zeros(count)
    if rank == size - 1:
        dist.send(values(group, count), 0, group, tag=3)
    yield dist.recv(received, group=group, tag=3) if rank == 0 else None
    yield received


def functional_collectives(group, count):
    data = values(group, group.size() * count)
    for result in (
        functional.all_reduce(data, "sum", group),
        functional.all_gather_tensor(data, 0, group),
        functional.reduce_scatter_tensor(data, "sum", 0, group),
        functional.all_to_all_single(data, None, None, group),
        functional.broadcast(data, 1, group),
    ):
        yield result + 0


CALLS = (
    all_reduce,
    rooted,
    gathers_and_scatters,
    all_to_all,
    coalesced,
    messages,
    functional_collectives,
)


def compare(rank, sizes=range(2, 6)):
    warnings.simplefilter("ignore", FutureWarning)  # The old spellings are those that all have.
    for size in sizes:
        ours = dist.new_group(list(range(size)))
        theirs = dist.new_group(list(range(size)), backend="gloo")
        for calls, count in itertools.product(CALLS, (7, 40_001)) if rank < size else ():
            actual, expected = list(calls(ours, count)), list(calls(theirs, count))
            where = f"{calls.__name__} of {count} on {size} ranks"
            torch.testing.assert_close(actual, expected, rtol=0, atol=0, msg=where)
        dist.barrier()


def test_on_two_to_five_ranks():
    run_ranks(compare, 5)

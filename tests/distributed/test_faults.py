"""How faults reach a torch program. tests/net has the whole range, for each plugin."""

import os
import signal
import sys
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

from tests.distributed.ranks import run_ranks
from tests.processes import run


def killed_during_training(rank):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    for _ in range(2):
        model(torch.ones(4)).backward()
    loss = model(torch.ones(4))
    dist.barrier()
    if rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    start = time.monotonic()
    with pytest.raises(RuntimeError, match="lost the connection to rank 1"):
        loss.backward()
    assert time.monotonic() - start < 2


def test_a_killed_rank_is_named_through_ddp():
    run_ranks(killed_during_training, 3, victim=1)


def stopped(rank):
    dist.barrier()
    if rank == 1:
        os.kill(os.getpid(), signal.SIGSTOP)
    dist.group.WORLD.set_timeout(timedelta(milliseconds=300))
    work = dist.all_reduce(torch.ones(1), async_op=True)
    for wait in (work.get_future().wait, work.wait):
        with pytest.raises(RuntimeError, match="timed out after 300 ms of waiting for rank 1"):
            wait()


def test_a_stopped_rank_ends_in_the_timeout():
    run_ranks(stopped, 2, victim=1)


def disagreeing(rank):
    data = torch.ones(4).to([torch.float16, torch.bfloat16][rank])
    with pytest.raises(dist.DistBackendError, match=r"rank 1 calls broadcast\(bfloat16, 8 bytes"):
        dist.broadcast(data, 0)
    assert data.tolist() == [1] * 4


def test_ranks_that_disagree_get_an_error():
    run_ranks(disagreeing, 2)


def test_work_that_is_left_running_does_not_hold_up_the_exit(tmp_path):
    program = f"""
import os, torch, torch.distributed as dist, sparsel.distributed
rank = 0 if os.fork() else 1
dist.init_process_group("sparsel", init_method="file://{tmp_path}/store", rank=rank, world_size=2)
if rank == 0:
    dist.all_reduce(torch.ones(1), async_op=True)
else:
    dist.recv(torch.ones(1), 0)
"""
    result = run(sys.executable, "-c", program, timeout=120)
    assert "rank 0 gave up: the group was aborted" in result.stderr

"""How faults reach a torch program. tests/net has the whole range, for each plugin."""

import os
import random
import signal
import sys
import threading
import time
from contextlib import suppress
from datetime import timedelta
from functools import partial

import pytest
import torch
import torch.distributed as dist

from sparsel.distributed._backend import SparselBackend
from tests.processes import run
from tests.torch.distributed.ranks import run_ranks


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


def press_ctrl_c_soon():
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()


def interrupted(rank):
    data = torch.ones(1)

    def train(group):
        model = torch.nn.parallel.DistributedDataParallel(
            torch.nn.Linear(1, 1), process_group=group
        )
        return lambda: model(data).backward()

    waits = [
        lambda group: partial(dist.all_reduce, data, group=group),
        lambda group: partial(dist.all_reduce, data.to_sparse(), group=group),
        lambda group: lambda: dist.all_reduce(data, group=group, async_op=True).wait(),
        lambda group: lambda: dist.all_reduce(data, group=group, async_op=True).get_future().wait(),
        lambda group: partial(dist.recv, data, 1, group),
        train,
    ]
    for prepare in waits:
        group = dist.new_group()
        wait, start = prepare(group), time.monotonic()
        if rank == 0:
            signal.signal(signal.SIGINT, signal.default_int_handler)  # As a notebook does.
            press_ctrl_c_soon()
            with pytest.raises(KeyboardInterrupt), suppress(RuntimeError):
                wait()
            assert time.monotonic() - start < 5
        dist.barrier()

    if rank == 0:
        press_ctrl_c_soon()
        with pytest.raises(KeyboardInterrupt):
            dist.new_group()


def test_ctrl_c_ends_each_kind_of_wait():
    run_ranks(interrupted, 2, env={"SPARSEL_DISTRIBUTED": "1"}, backend="gloo")


def repeat_until_the_alarm(step, seconds):
    """In Python 3.13.0, a signal at the end of a loop escapes that function's own `with`."""
    signal.setitimer(signal.ITIMER_REAL, seconds)
    while signal.getitimer(signal.ITIMER_REAL)[0]:
        step()
    time.sleep(1)  # The signal may still be on its way.


def interrupted_anywhere(_):
    """A timer stands in for Ctrl-C, as it needs no thread and so can land on any line."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    draw, data = random.Random(0), torch.ones(1)
    for trial in range(200):
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
        steps = (
            lambda: dist.all_reduce(data, async_op=True).wait(),
            lambda model=model: model(data).backward(),
        )
        with suppress(KeyboardInterrupt):
            repeat_until_the_alarm(steps[trial % 2], draw.uniform(0.001, 0.003))
        dist.barrier(async_op=True).wait(timedelta(seconds=30))


def test_ctrl_c_at_any_moment_stays_itself_and_leaves_the_queue_sound():
    run_ranks(interrupted_anywhere, 1)


def handling_ctrl_c(rank):
    store, data = dist.group.WORLD.get_group_store(), torch.ones(1)
    if rank == 0:
        signal.signal(signal.SIGINT, lambda *_: (store.set("first", ""), dist.barrier()))
        press_ctrl_c_soon()
        dist.all_reduce(data)
        signal.signal(signal.SIGINT, lambda *_: store.set("second", ""))
        press_ctrl_c_soon()
        dist.recv(data, 1)
    else:
        store.wait(["first"])
        dist.all_reduce(data)
        dist.barrier()
        store.wait(["second"])
        dist.send(data.add_(1), 0)
    assert data.item() == 3


def test_a_wait_goes_on_after_a_handler_of_the_programs_own():
    run_ranks(handling_ctrl_c, 2)


def disagreeing(rank):
    data = torch.ones(4).to([torch.float16, torch.bfloat16][rank])
    with pytest.raises(dist.DistBackendError, match=r"rank 1 calls broadcast\(bfloat16, 8 bytes"):
        dist.broadcast(data, 0)
    assert data.tolist() == [1] * 4


def test_ranks_that_disagree_get_an_error():
    run_ranks(disagreeing, 2)


def refusing_alone(rank):
    data = torch.ones(3)
    for bad_call in (
        lambda group: dist.all_reduce(data, dist.ReduceOp.BOR, group),
        lambda group: dist.all_to_all_single(data, data, group=group),
        lambda group: dist.all_reduce(data.to_sparse(), group=group),
    ):
        group = dist.new_group()
        if rank == 0:
            with pytest.raises((ValueError, NotImplementedError)):
                bad_call(group)
        with pytest.raises(dist.DistBackendError, match="rank 0 went on after a call that was"):
            dist.all_reduce(data, group=group)
        assert data.tolist() == [1] * 3


def test_a_call_that_one_rank_refused_does_not_pair_with_its_next():
    run_ranks(refusing_alone, 2)


def starting_after_failed_starts(rank):
    store = dist.FileStore(os.path.join(os.environ["SHARED_FOLDER"], "retried"), -1)
    for present, missing in (((0,), "rank 1, rank 2"), ((2,), "rank 0"), ((0, 1), "rank 2")):
        if rank in present:
            with pytest.raises(dist.DistStoreError, match=f"waiting for {missing} to join"):
                SparselBackend(store, rank, 3, timedelta(seconds=0.1 if len(present) == 1 else 1))
        dist.barrier()
        time.sleep(0.05 * rank)  # Rank 0 first finds what the others left.
        group = SparselBackend(store, rank, 3, timedelta(seconds=30))
        group.barrier(dist.BarrierOptions()).wait()
        dist.barrier()
        group.shutdown()


def test_a_failed_start_names_the_missing_ranks_and_can_be_tried_again():
    run_ranks(starting_after_failed_starts, 3)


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

"""The kernels beside forks, signals, and other threads that write to their arguments."""

import sys

import pytest

from tests.processes import run

FORK = """
import os, signal, torch
torch.set_num_threads(2)
lengths = torch.ones(1, 400_000, dtype=torch.int32)
{before}
if (child := os.fork()) == 0:
    signal.alarm(30)
    import sparsel.fbgemm, torch_sparse
    ops = torch.ops.fbgemm
    assert ops.asynchronous_complete_cumsum(lengths[0])[-1] == 400_000
    assert len(ops.permute_2D_sparse_data(lengths[0, :1] - 1, lengths, lengths[0])[1]) == 400_000
    {after}
    os._exit(0)
raise SystemExit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


@pytest.mark.parametrize(
    ("before", "after"),
    [("import sparsel.fbgemm; lengths.sum()", "lengths.sum()"), ("lengths.sum()", "")],
    ids=["imported before", "imported in the child"],
)
def test_a_forked_child_finishes(before, after):
    run(sys.executable, "-c", FORK.format(before=before, after=after))


INTERRUPT = """
import os, signal, threading, torch
from torch_sparse import SparseTensor
n = 4000
rowptr, col = torch.arange(n + 1) * n, torch.arange(n).repeat(n)
a = SparseTensor(None, rowptr, col, torch.ones(n * n), is_sorted=True)
x = torch.ones(n, 1 << 15)

def send(number):
    threading.Timer(0.2, os.kill, (os.getpid(), number)).start()

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without it.
# This handler raises nothing, so the call must go on until Ctrl-C.
signal.signal(signal.SIGUSR1, lambda *_: send(signal.SIGINT))
for threads, other in ((1, a), (2, a), (1, x)):
    torch.set_num_threads(threads)
    try:
        send(signal.SIGUSR1)
        a @ other
        raise SystemExit("the product ran to its end")
    except KeyboardInterrupt:
        print("stopped")
"""


def test_ctrl_c_stops_a_long_product():
    assert run(sys.executable, "-c", INTERRUPT).stdout.split() == ["stopped"] * 3


REFILL = """
import threading, numpy as np, torch
from sparsel import nn
from torch_sparse import SparseTensor
n, count = 5000, 200_000
fills = np.random.default_rng(0).integers(0, n, count), np.zeros(count, int), np.full(count, n - 1)
ids, others = torch.from_numpy(fills[0].copy()), torch.from_numpy(fills[0][::-1].copy())
tables = nn.FusedEmbeddingBags([(n, 4)], nn.Adagrad(lr=0.1))
rowptr, x = torch.arange(0, count + 1, count // n), torch.ones(n, 4, requires_grad=True)
is_done = False

def refill():
    while not is_done:
        for fill in fills:
            ids.numpy()[:] = fill

calls = [
    lambda: SparseTensor(ids, None, others, None, (n, n)),
    lambda: SparseTensor(None, rowptr, ids, None, (n, n), is_sorted=True).t(),
    lambda: SparseTensor(None, rowptr, ids, None, (n, n), is_sorted=True).set_diag(),
    lambda: SparseTensor(None, rowptr, ids, None, (n, n), True).matmul(x).sum().backward(),
    lambda: tables.optimizer.step(lambda: tables(ids, rowptr).sum().backward()),
]
threading.Thread(target=refill, daemon=True).start()
for call in calls * 20:
    try:
        call()
    except (ValueError, RuntimeError) as error:
        assert "changed while" in str(error), error
is_done = True
"""


def test_ids_that_another_thread_refills():
    """tests/core/gpu does this to every kernel, under the sanitizers."""
    run(sys.executable, "-c", REFILL)

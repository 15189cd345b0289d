"""What a card and the emulator must do beyond the shared cases, for the jagged operators, the
tables and walks. Other back ends collect nothing here."""

import ctypes
import random
import sys

import pytest
import torch

from sparsel import _native
from sparsel._ops import backend_name
from sparsel._ops.sampling.sampling import random_walk_kernel
from sparsel._ops.tables import ops
from sparsel._ops.tables.arguments import ADAGRAD, FLOAT32, SGD, Packing
from tests.processes import ROOT, run
from tests.torch.fbgemm.calls import CALLS, assert_equal, map_tensors
from tests.torch.ops.cases import DEVICE, ids, pattern, tensor
from tests.torch.ops.tables import optimizer_for, random_tables, uniform
from tests.torch.ops.test_jagged import sample
from tests.torch.ops.test_jagged_errors import (
    BAD_CALLS,
    bounds,
    bucketize,
    expand,
    pad,
    permute,
    permute_2d,
    pooled,
    select,
)

__test__ = backend_name(DEVICE).startswith("gpu")

fbgemm = torch.ops.fbgemm
walk = random_walk_kernel
BATCH = uniform([(4, 2), (3, 3)], [2, 1])
BAD_IDS = [0, 1, 2, 0, 3, 1]


def emulated_launches(call):
    emulator = ctypes.CDLL(str(_native.library_path("sparsel_gpu_emulator")))
    before = emulator.sparsel_emulator_launches()
    call()
    return emulator.sparsel_emulator_launches() - before


def runs_gpu_kernels(call):
    if DEVICE.type == "cpu":
        return emulated_launches(call) > 0
    with torch.profiler.profile() as profile:
        call()
        wait()
    return any("sparsel::gpu" in event.name for event in profile.events())


def wait():
    torch.get_device_module(DEVICE).synchronize()


def next_call():
    wait()
    return fbgemm.invert_permute(ids([1, 0])).tolist()


@pytest.fixture
def as_in_production(monkeypatch):
    monkeypatch.setenv("SPARSEL_SYNC_CHECKS", "0")


def table_calls(row_ids):
    tables, grad = BATCH.tables(random_tables(BATCH.sizes)[0]), tensor(torch.ones(BATCH.shape))
    bags, optimizer = BATCH.bags()._replace(ids=ids(row_ids)), optimizer_for(BATCH, ADAGRAD, 0.1)
    packed = tables._replace(weights=tables.weights.view(torch.uint8), starts=tables.starts * 4)
    packing = Packing(tensor([FLOAT32] * 2, torch.uint8))
    return [
        lambda: ops.lookup(tables, bags, 5, FLOAT32),
        lambda: ops.lookup_packed(packed, packing, bags, 5, FLOAT32),
        lambda: ops.lookup_weights_grad(tables, bags, grad),
        lambda: ops.lookup_tables_grad(tables, bags, grad),
        lambda: ops.update_tables(tables, bags, grad, optimizer._replace(step=tensor(1))),
    ]


@pytest.mark.parametrize("name", CALLS)
def test_gpu_kernels_serve_the_jagged_operators(name):
    arguments = sample(name)
    assert runs_gpu_kernels(lambda: getattr(fbgemm, name)(*arguments))


def test_gpu_kernels_serve_tables_and_walks():
    others = [
        lambda: ops.quantize_rows(tensor(torch.ones(2, 3)), 4),
        lambda: walk(ids([0, 1]), ids([0]), ids([0]), 2, 0),
    ]
    assert all(map(runs_gpu_kernels, table_calls([0, 1, 2, 0, 2, 1]) + others))


def message_of(operator, *arguments):
    with pytest.raises((IndexError, ValueError, RuntimeError)) as caught:
        operator(*arguments)
    return caught.type.__name__, str(caught.value)


def exact_outcomes():
    """What must be the same on the CPU, bit for bit and word for word."""
    torch.manual_seed(0)
    graph = pattern([random.Random(row).randrange(9) for row in range(300)], 300)
    results = [walk(graph.rowptr, graph.col, ids(range(300)), 9, key) for key in (0, -5)]
    batch = uniform([(40, 24), (30, 7)], [1] * 20)
    for dtype in (torch.float16, torch.bfloat16):
        tables = batch.tables(random_tables(batch.sizes, dtype)[0])
        optimizer = optimizer_for(batch, SGD, 1, rounding_seed=tensor(3), step=tensor(2))
        grad = tensor(torch.randint(-999, 999, batch.shape) / 2**16)  # Its sums are exact.
        ops.update_tables(tables, batch.bags(), grad, optimizer)
        rows = tensor(torch.randn(9, 131).to(dtype))
        results += [tables.weights, *(ops.quantize_rows(rows, bits) for bits in (8, 4, 2))]

    results.append(walk(ids([1, 2, 2]), ids([0, 1]), ids([0]), 2, 0))
    bad_graphs = [
        ([-1, 2, 2], [0, 1], 1),
        ([0, 1, 3], [0, 1], 0),
        ([0, 1, 2], [0, 1], 2),
        ([0, 2, 1, 2], [0, 1], 1),
        ([0, 3, 2], [0, 1], 0),
        ([0, 1, 2], [7, 1], 0),
    ]
    errors = [message_of(walk, ids(ptr), ids(col), ids([at]), 1, 0) for ptr, col, at in bad_graphs]
    errors += [message_of(getattr(fbgemm, name), *rest) for (name, *rest), _ in BAD_CALLS]
    errors += map(message_of, table_calls(BAD_IDS))
    return map_tensors(torch.Tensor.cpu, results), errors


def test_bits_and_errors_are_those_of_the_cpu(tmp_path):
    code = f"import sys, torch, {__name__} as here; torch.save(here.exact_outcomes(), sys.argv[1])"
    on_cpu = {"SPARSEL_BACKEND": "cpu", "SPARSEL_TEST_DEVICE": "cpu"}
    run(sys.executable, "-c", code, tmp_path / "cpu.pt", env=on_cpu, cwd=ROOT)
    results, errors = exact_outcomes()
    expected, expected_errors = torch.load(tmp_path / "cpu.pt")
    assert_equal(results, expected)
    assert errors == expected_errors


# A call that waited for the device would throw its own fault.
CALLS_THAT_DO_NOT_WAIT = [
    ("segment_sum_csr", 1, ids([0, 2, 1]), tensor([1.0, 2.0])),
    ("segment_sum_csr", 1, ids([0, 2]), ids([2**62] * 2)),
    permute(order=[0, 2], total=2),
    permute_2d(total=2),
    select(indices=[2], total=1),
    ("invert_permute", ids([1, 1, 0])),
    pooled(order=[0, 0]),
    ("offsets_range", ids([1, 2]), 3),
    expand(order=[2, 0]),
    ("init_address_lookup", ids([7, 7]), ids([0, 1, 3]), ids([1, 1])),
    pad([0, 4], lengths=[4]),
    ("dense_to_jagged", tensor([[[5.0]]]), [ids([0, 3])], 0),
    bucketize(sizes=[-5]),
    bounds(indices=[1, 5]),
    bounds(rows=[-5], mode=1),
    bounds(rows=[-5], mode=2),
]


@pytest.mark.usefixtures("as_in_production")
@pytest.mark.parametrize("call", CALLS_THAT_DO_NOT_WAIT, ids=lambda call: call[0])
def test_a_jagged_operator_leaves_its_fault_to_the_next_call(call):
    getattr(fbgemm, call[0])(*call[1:])
    with pytest.raises(RuntimeError, match=f"(?i)earlier call of {call[0][:15]}"):
        next_call()
    assert next_call() == [1, 0]


@pytest.mark.usefixtures("as_in_production")
def test_tables_and_walks_leave_their_faults_to_the_next_call():
    for call in [*table_calls(BAD_IDS), lambda: walk(ids([0, 1]), ids([3]), ids([0]), 2, 0)]:
        call()
        with pytest.raises(RuntimeError, match=r"earlier call of .*(ids\[4\]|col\[0\]) is 3"):
            next_call()


@pytest.mark.usefixtures("as_in_production")
def test_a_bad_id_reads_as_zeros_and_stops_the_whole_update():
    tables = BATCH.tables([torch.ones(4, 2), torch.ones(3, 3)])
    bags, optimizer = BATCH.bags()._replace(ids=ids(BAD_IDS)), optimizer_for(BATCH, ADAGRAD, 0.1)
    out = ops.lookup(tables, bags, 5, FLOAT32)
    assert out.tolist() == [[2, 2, 1, 1, 1], [1, 1, 1, 1, 1]]
    with pytest.raises(RuntimeError, match="earlier call of lookup"):
        next_call()
    ops.update_tables(tables, bags, out, optimizer)
    with pytest.raises(RuntimeError, match="earlier call of update_tables"):
        next_call()
    assert tables.weights.eq(1).all()
    assert optimizer.first.eq(0).all()


@pytest.mark.usefixtures("as_in_production")
def test_a_repair_is_counted_at_once_and_reported_once(capfd):
    _, *bad = bounds(indices=[9, -1, -3], offsets=[0, 3], mode=1)
    fbgemm.bounds_check_indices(*bad)
    assert (bad[1].tolist(), bad[4].item()) == ([0, -1, 0], 2)
    for _ in range(2):
        fbgemm.bounds_check_indices(*bad)
    assert bad[4].item() == 0
    report = capfd.readouterr().err
    assert report.count("\n") == 1
    assert report.endswith("indices[0] is 9, outside [0, 5); repaired 2 in all\n")


if DEVICE.type == "cpu":

    def test_an_update_takes_four_launches_and_a_sort():
        assert emulated_launches(table_calls([0, 1, 2, 0, 2, 1])[-1]) == 4


if DEVICE.type == "cpu" or torch.version.hip:

    def test_more_threads_than_hip_can_launch_are_refused():
        rows = torch.empty(2**24, 0, dtype=torch.int8, device=DEVICE)  # Each row takes a block.
        with pytest.raises(RuntimeError, match=r"needs 2\^32 threads or more"):
            fbgemm.asynchronous_complete_cumsum(rows)

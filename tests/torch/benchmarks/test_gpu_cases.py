"""The calls that a card would time, checked on the CPU against FBGEMM's kernels there."""

import torch

from benchmarks.inputs.workloads import Workload, even_model
from benchmarks.suites.gpu import fbgemm_calls, jagged, tables


def test_fbgemm_accepts_the_calls_and_agrees():
    torch.manual_seed(0)
    workload = Workload(even_model(100, 16), 8, is_zipf=True)
    calls = [*tables.calls([workload], tables.ON_HOST), *jagged.calls(3, 8)]
    checked = [(call.operator, *fbgemm_calls.checked_contenders(call, "cpu")) for call in calls]
    alone = {operator for operator, contenders, _ in checked if "FBGEMM" not in contenders}
    assert alone == {"keyed_jagged_index_select_dim1"}
    pooled, lists = 8 * 3 * 64 * 4, (4 + 3) * 2 * 8
    assert checked[-1][2] == 2 * pooled + lists

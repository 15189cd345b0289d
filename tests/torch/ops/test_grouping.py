import numpy as np
import pytest
import torch

from sparsel._ops.segments.grouping import group_ids
from tests.torch.ops.cases import assert_same, check_views, expanded, ids, strided, tensor


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32])
@pytest.mark.parametrize(("entries", "count"), [(0, 0), (0, 3), (1, 1), (50, 200), (20_000, 7)])
def test_against_numpy(entries, count, dtype):
    given = torch.randint(max(count, 1), [entries], dtype=dtype)
    ptr, order = group_ids(tensor(given), count)
    assert_same(ptr, torch.tensor([0, *np.bincount(given, minlength=count).cumsum()]))
    assert_same(order, torch.from_numpy(given.numpy().argsort(kind="stable")).int())


def test_bad_arguments_are_named():
    with pytest.raises(IndexError, match=r"group_ids: ids\[1\] is 3, outside \[0, 3\)"):
        group_ids(ids([0, 3]), 3)
    with pytest.raises(ValueError, match=r"group_ids: the number of segments must be .* -1"):
        group_ids(ids([0]), -1)


def test_shapes_and_views():
    operator, sample = torch.ops.sparsel.group_ids, (ids([2, 0, 2]), 3)
    checks = torch.library.opcheck(operator.default, sample, test_utils=["test_faketensor"])
    assert checks == {"test_faketensor": "SUCCESS"}
    for view in (strided, expanded):
        check_views(operator, sample, view)

"""Selection, concatenation and diagonals, against dense tensors."""

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torch_sparse as ts
from tests.torch.torch_sparse_api.matrices import (
    assert_matches,
    assert_sound,
    dense,
    entries,
    example,
    from_entries,
    ids,
    matrices,
    whole_numbers,
)


def positions(size):
    return st.lists(st.integers(-size, size - 1), max_size=8) if size else st.just([])


def masks(size):
    flags = st.lists(st.booleans(), min_size=size, max_size=size)
    return flags.map(lambda items: torch.tensor(items, dtype=torch.bool))


def selectors(size):
    bounds = st.none() | st.integers(-size - 2, size + 2)
    return st.one_of(
        st.builds(slice, bounds, bounds),
        positions(size),
        positions(size).map(lambda items: ids(*items)),
        positions(size).map(lambda items: np.array(items, dtype=np.int32)[::-1]),
        masks(size),
        masks(size).map(lambda mask: mask.numpy()),
    )


def with_features(a):
    return a.set_value(whole_numbers(a.nnz(), 3), "coo")


@given(st.data(), matrices(), st.booleans())
@settings(max_examples=200)
def test_indexing_is_a_cross_product(data, a, features):
    a = with_features(a) if features else a
    index = tuple(data.draw(selectors(size)) for size in a.sizes())
    expected = dense(a).numpy()
    for dim, item in enumerate(index):
        item = item.numpy() if isinstance(item, torch.Tensor) else item
        expected = expected.take(np.arange(a.size(dim))[item], axis=dim)
    assert_matches(a[index], torch.from_numpy(expected))


def test_integers_keep_their_dimension():
    a = with_features(example())
    for last in (2, -1, np.int64(2), torch.tensor(-1)):
        assert_matches(a[last], dense(a)[2:])
        assert_matches(a[..., last], dense(a)[..., 2:])
    assert_matches(a[0, ..., 1], dense(a)[:1, :, 1:2])
    assert_matches(ts.select(a, -2, -1), dense(a)[:, 3:])
    assert_matches(ts.narrow(a, 1, -3, 2), dense(a)[:, 1:3])
    assert len(list(a)) == 3


@given(st.data(), matrices(), st.sampled_from(["coo", "csr", "csc"]))
def test_selecting_entries(data, a, layout):
    order = list(range(a.nnz()))
    if layout == "csc":
        order.sort(key=lambda position: entries(a)[position][1])
    picks, mask = data.draw(positions(a.nnz())), data.draw(masks(a.nnz()))
    masked = mask.nonzero().flatten().tolist()
    for out, chosen in [
        (a.index_select_nnz(ids(*picks), layout), picks),
        (a.index_select_nnz(mask, layout), masked),
        (a.masked_select_nnz(mask, layout), masked),
    ]:
        assert entries(out) == [entries(a)[i] for i in sorted(order[pick] for pick in chosen)]
        assert_sound(out)


@given(st.data(), matrices(square=True))
def test_permute(data, a):
    perm = ids(*data.draw(positions(a.size(0))))
    assert_matches(a.permute(perm), dense(a)[perm][:, perm])


def test_a_slice_of_all_columns_copies_the_values_and_one_of_all_rows_does_not():
    a = example()
    a[:, :].storage.value().zero_()
    assert_matches(a, dense(example()))
    a[:].storage.value().zero_()
    assert not dense(a).any()


def test_reverse_cuthill_mckee_unscrambles_a_path():
    nodes = [3, 0, 5, 1, 4, 2]
    a = from_entries([(nodes[i], nodes[i + 1], i + 1) for i in range(5)], (6, 6))
    out, perm = a.reverse_cuthill_mckee()
    assert perm.tolist() in (nodes, nodes[::-1])
    assert_matches(out, (dense(a) + dense(a).t())[perm][:, perm])
    assert from_entries([], (0, 0)).reverse_cuthill_mckee()[1].tolist() == []


@given(st.lists(matrices(patterns=False), min_size=1, max_size=3), st.sampled_from([0, 1, (0, 1)]))
def test_cat(parts, dim):
    out = ts.cat(parts, dim)
    top = left = 0
    expected = []
    for part in parts:
        expected += [(row + top, col + left, value) for row, col, value in entries(part)]
        if dim == (0, 1):
            assert out.__narrow_diag__((top, left), part.sparse_sizes()) == part
        top += part.size(0) * (dim != 1)
        left += part.size(1) * (dim != 0)
    assert entries(out) == sorted(expected, key=lambda item: item[:2])
    heights, widths = zip(*(part.sizes() for part in parts), strict=True)
    assert out.sizes() == [max(top, *heights), max(left, *widths)]
    assert_sound(out)


def test_cat_of_large_parts():
    parts = [ts.SparseTensor.eye(size).fill_cache_() for size in (3000, 0, 2000)]
    out, expected = ts.cat(parts, (0, 1)), ts.SparseTensor.eye(5000).fill_cache_()
    torch.testing.assert_close(vars(out.storage), vars(expected.storage))


def test_cat_of_values_and_patterns():
    a = with_features(example())
    assert_matches(ts.cat([a, a.clone() * 2], -1), torch.cat([dense(a), dense(a) * 2], -1))
    pattern = example().set_value(None)
    assert_matches(ts.cat([example(), pattern], 0), torch.cat([dense(example()), dense(pattern)]))
    assert not ts.cat([pattern, pattern], 0).has_value()


@given(matrices(), st.integers(-8, 8))
def test_diagonals(a, k):
    off = [item for item in entries(a) if item[1] - item[0] != k]
    rows = [row for row in range(a.size(0)) if 0 <= row + k < a.size(1)]
    counting = list(range(len(rows)))
    for out, values in [
        (a.remove_diag(k), []),
        (a.set_diag(k=k), [1] * len(rows)),
        (a.set_diag(ids(*counting), k), counting),
        (a.fill_diag(7.0, k), [7] * len(rows)),
    ]:
        new = [(r, r + k, v) for r, v in zip(rows, values, strict=False)]
        assert entries(out) == sorted(off + new, key=lambda item: item[:2])
        assert out.has_value() >= a.has_value()
        assert_sound(out)
    for out in (a.remove_diag(k), a.set_diag(k=k), a.fill_diag(1.0, k)):
        assert out.has_value() == a.has_value()


def test_diagonals_of_features():
    a = with_features(example())
    assert a.set_diag().get_diag().tolist() == [[1, 1, 1]] * 3
    assert a.set_diag(ids(4, 5, 6)).get_diag().tolist() == [[4, 5, 6]] * 3
    assert a.set_diag(k=2**70) == a.remove_diag(-(2**70)) == a


@given(matrices())
def test_duplicates_add_up_in_dense_forms(a):
    expected = torch.zeros(a.sizes(), dtype=a.dtype())
    for row, col, value in entries(a):
        expected[row, col] += value
    torch.testing.assert_close(a.to_dense(), expected)
    torch.testing.assert_close(a.get_diag(), expected.diagonal())

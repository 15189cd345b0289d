"""Random valid calls of each sparse and jagged operator."""

import torch

from tests.torch.ops.cases import DEVICE

INDICES = [torch.int32, torch.int64]
FBGEMM_DTYPES = [torch.float32, torch.float16, torch.bfloat16, *INDICES]
ALL_DTYPES = [*FBGEMM_DTYPES, torch.float64, torch.int16, torch.int8, torch.uint8, torch.bool]


class Draw:
    """`random` makes the choices. Sizes reach `scale`; `for_fbgemm` keeps to what it accepts."""

    def __init__(self, random, scale=6, for_fbgemm=False, dtype=None):
        self.random, self.scale, self.for_fbgemm, self.dtype = random, scale, for_fbgemm, dtype
        self.generator = torch.Generator().manual_seed(random.randrange(2**16))

    def either(self, *options):
        return self.random.choice(options)

    def maybe(self, value):
        return self.either(None, value)

    def few(self, least=0):
        return self.random.randint(least, 5)

    def size(self):
        return self.random.randint(self.scale // 2 if self.scale > 99 else 0, self.scale)

    def integers(self, end, *shape, dtype=None):
        numbers = torch.randint(max(end, 1), shape, generator=self.generator)
        return numbers.to(dtype or self.either(*INDICES))

    def lengths(self, *shape, dtype=None):
        lengths = self.integers(self.either(1, 2, 4, 12), *shape, dtype=dtype)
        if self.few() == 0:
            return torch.ones_like(lengths)
        return lengths * (1 + 5 * (self.integers(8, *shape) == 0)).to(lengths.dtype)

    def values(self, *shape, dtypes=None):
        """Small whole numbers, whose sums are exact."""
        dtypes = dtypes or (FBGEMM_DTYPES if self.for_fbgemm else ALL_DTYPES)
        return self.integers(100, *shape, dtype=self.dtype or self.either(*dtypes))

    def summable(self, *shape):
        narrow = [] if self.for_fbgemm else ALL_DTYPES[1:-1]  # FBGEMM rounds at every step.
        numbers = self.values(*shape, dtypes=[torch.float32, *INDICES, *narrow])
        if numbers.is_floating_point():
            return numbers % 4
        fits = numbers.flatten().cumsum(0) <= torch.iinfo(numbers.dtype).max
        return numbers * fits.view(shape)

    def weights(self, size, *width):
        dtypes = [torch.float32, torch.float64] if self.for_fbgemm else None
        return self.maybe(self.values(size, *width, dtypes=dtypes))

    def permutation(self, size, dtype=None):
        return torch.randperm(size, generator=self.generator).to(dtype or self.either(*INDICES))

    def picks(self, size):
        dtype = torch.int32 if self.for_fbgemm else None
        in_runs = torch.arange(size, dtype=dtype).roll(size // 3)
        repeating = self.integers(size, self.random.randint(0, 2 * size), dtype=dtype)
        return self.either(self.permutation(size, dtype), repeating, in_runs)


def offsets_of(lengths, first=0):
    return torch.cat([lengths.new_zeros(1), lengths.flatten().cumsum(0).to(lengths.dtype)]) + first


def cumsum(draw):
    return (draw.summable(*draw.either([draw.size()], [draw.few(), draw.size()])),)


def segment_sum(draw):
    batch_size, segments = draw.few(), offsets_of(draw.lengths(draw.size()), draw.few())
    return batch_size, segments, draw.summable(int(segments[-1]) * batch_size + draw.few())


def _bag_weights(draw, end):
    width = [] if draw.for_fbgemm else draw.either([], [draw.few()])
    return draw.weights(end + draw.either(0, 0, 2, 5), *width)


def _bags(draw, lengths):
    permute, end = draw.picks(len(lengths)), int(lengths.sum())
    values = draw.values(end + draw.either(0, 0, 3))
    total = draw.maybe(int(lengths[permute.long()].sum()))
    return permute, lengths, values, _bag_weights(draw, end), total


def permute_1d(draw):
    return _bags(draw, draw.lengths(draw.size()))


def permute_2d(draw):
    return _bags(draw, draw.lengths(draw.few(), draw.size()))


def permute_2d_flat(draw):
    stride = draw.size() + draw.for_fbgemm
    permute, lengths, values, *rest = _bags(draw, draw.lengths(draw.few(), stride))
    return permute, lengths.flatten(), values, stride, *rest


def keyed_select(draw):
    lengths = draw.lengths(draw.few(), draw.size())
    offsets = offsets_of(lengths, draw.few()).to(draw.either(*INDICES))
    values, indices = draw.values(int(offsets[-1])), draw.picks(lengths.size(1))
    weights, total = _bag_weights(draw, len(values)), draw.maybe(int(lengths[:, indices].sum()))
    return values, lengths.flatten(), offsets, indices, lengths.size(1), weights, total


def invert(draw):
    return (draw.permutation(draw.size()),)


def pooled(draw):
    widths = draw.lengths(draw.few(1), dtype=torch.int64)
    permute = draw.permutation(len(widths), torch.int64)
    embs = draw.values(draw.size(), int(widths.sum()), *draw.either([], [], [2]))
    return embs, offsets_of(widths), permute, offsets_of(widths[permute]), permute.argsort()


def offsets_range(draw):
    offsets = offsets_of(draw.lengths(draw.size()))
    return draw.either(offsets, offsets[:-1]), int(offsets[-1])


def expand(draw):
    lengths = draw.lengths(draw.size() + draw.for_fbgemm)
    permute = draw.permutation(len(lengths), lengths.dtype)
    return permute, offsets_of(lengths), offsets_of(lengths[permute]), int(lengths.sum())


def address_lookup(draw):
    offsets = offsets_of(draw.integers(draw.scale, draw.few()), draw.few())
    slots = torch.full([int(offsets[-1]) + draw.few()], -1)
    return slots, offsets, draw.integers(draw.scale, len(offsets) - 1)


def _levels(draw, count):
    offsets, nodes, dtype = [], draw.size(), draw.either(*INDICES)
    for level in range(count):
        lengths = draw.lengths(nodes, dtype=dtype) if count == 1 else draw.integers(4, nodes)
        offsets.append(offsets_of(lengths.to(dtype), draw.few() if level == count - 1 else 0))
        nodes = int(offsets[-1][-1])
    longest = 20 if count == 1 else 3
    return offsets, [draw.random.randint(draw.for_fbgemm, longest) for _ in offsets], nodes


def _width(draw):
    return draw.either(1, 2, 3, 17, *[0] * (not draw.for_fbgemm))


def to_padded(draw):
    offsets, max_lengths, rows = _levels(draw, draw.few(1))
    rows = draw.either(0, *[rows + draw.few()] * 5)
    # FBGEMM's gradient, which serves if it is installed, cannot give back a middle dimension.
    folded = [] if draw.dtype else [[1, _width(draw)]]
    values = draw.values(rows, *draw.either([], [_width(draw)], *folded))
    return values, offsets, max_lengths, draw.either(0.0, 1.0, 7.5)


def vector_to_dense(draw):
    (offsets,), (length,), rows = _levels(draw, 1)
    return draw.values(draw.either(0, rows, rows, rows)), offsets, max(length, 1), draw.few()


def matrix_to_dense(draw):
    (offsets,), (length,), rows = _levels(draw, 1)
    return draw.values(rows, _width(draw)), offsets, length


def to_jagged(draw):
    offsets, max_lengths, rows = _levels(draw, draw.few(1))
    dense = draw.values(len(offsets[0]) - 1, *max_lengths, _width(draw))
    return dense, offsets, draw.either(None, rows, rows + 2)


def padding_backward(draw):
    offsets, max_lengths, rows = _levels(draw, draw.few(1))
    shape = len(offsets[0]) - 1, *max_lengths, *draw.either([], [_width(draw)])
    return draw.values(*shape), offsets, rows + draw.few()


def _batch_sizes(draw, features):
    """The size of each feature's batch if they differ, and the number of bags."""
    sizes = draw.maybe(draw.integers(draw.scale, features, dtype=torch.int32))
    return sizes, features * draw.size() if sizes is None else int(sizes.sum())


def bucketize(draw):
    features, buckets, dtype = draw.few(draw.for_fbgemm), draw.few(1), draw.either(*INDICES)
    batch_sizes, bags = _batch_sizes(draw, features)
    lengths = draw.lengths(bags)
    top = torch.iinfo(dtype).max
    ids = draw.integers(draw.either(50, 500, top), int(lengths.sum()), dtype=dtype)
    ids *= draw.either(1, 1, -1)
    sizes = draw.integers(draw.either(2, 40, top // 16), features, dtype=dtype)
    blocks = draw.maybe((draw.integers(3, features, dtype=dtype) + 1) * buckets)
    steps = draw.integers(30, features, buckets, dtype=dtype) + 1
    return (
        lengths,
        draw.either(ids, ids, ids[:, None]),
        draw.either(False, True),
        draw.either(False, True),
        sizes,
        buckets,
        draw.weights(len(ids), *draw.either([], [1])),
        None if batch_sizes is None else batch_sizes.to(lengths.dtype),
        -1,
        draw.maybe([offsets_of(row) for row in steps]),
        draw.either(False, True),
        blocks,
        draw.maybe(draw.integers(2, features, dtype=torch.bool)),
    )


def bounds(draw):
    tables, mode = draw.few(draw.for_fbgemm), draw.either(0, 1, 1, 2)
    batch_sizes, bags = _batch_sizes(draw, tables)
    offsets = offsets_of(draw.lengths(bags))
    ids = draw.integers(21, int(offsets[-1]), dtype=offsets.dtype) - 1
    if mode != 0:
        ids = ids * draw.either(1, 2) - draw.either(0, 1)
        is_hit = draw.integers(draw.either(2, 9, 10**9), bags + 1) == 1
        offsets += is_hit * (draw.integers(40, bags + 1) - 20)
    rows = draw.integers(9, tables, dtype=torch.int64) + 20
    b_offsets = None if batch_sizes is None else offsets_of(batch_sizes)
    warning, weights = torch.tensor([7]), draw.weights(len(ids))
    return rows, ids, offsets, mode, warning, weights, b_offsets, draw.scale


CALLS = {
    "asynchronous_complete_cumsum": cumsum,
    "asynchronous_inclusive_cumsum": cumsum,
    "asynchronous_exclusive_cumsum": cumsum,
    "segment_sum_csr": segment_sum,
    "permute_1D_sparse_data": permute_1d,
    "permute_2D_sparse_data": permute_2d,
    "permute_2D_sparse_data_input1D": permute_2d_flat,
    "keyed_jagged_index_select_dim1": keyed_select,
    "invert_permute": invert,
    "permute_pooled_embs": pooled,
    "permute_pooled_embs_split": pooled,
    "permute_pooled_embs_auto_grad": pooled,
    "permute_pooled_embs_auto_grad_split": pooled,
    "offsets_range": offsets_range,
    "expand_into_jagged_permute": expand,
    "init_address_lookup": address_lookup,
    "jagged_to_padded_dense": to_padded,
    "jagged_to_padded_dense_forward": to_padded,
    "jagged_to_padded_dense_backward": padding_backward,
    "jagged_1d_to_dense": vector_to_dense,
    "jagged_2d_to_dense": matrix_to_dense,
    "dense_to_jagged": to_jagged,
    "dense_to_jagged_forward": to_jagged,
    "block_bucketize_sparse_features": bucketize,
    "bounds_check_indices": bounds,
}


def map_tensors(function, tree):
    return torch.utils._pytree.tree_map_only(torch.Tensor, function, tree)


def on_device(tensor):
    return tensor.to(DEVICE, copy=True)


def outcome(function, arguments, place=on_device):
    """What a call returns, and its tensors afterwards."""
    arguments = map_tensors(place, arguments)
    tree = function(*arguments), arguments
    return map_tensors(torch.Tensor.cpu, tree)


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)

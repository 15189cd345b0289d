"""The sparse and jagged operators as plain loops."""

import bisect
import itertools
import math

import torch


def _rounded(numbers, like):
    wide = torch.float64 if like.is_floating_point() else torch.int64
    return torch.tensor(numbers, dtype=wide).to(like.dtype)


def _running(numbers):
    return [0, *itertools.accumulate(numbers)]


def _take(tensor, rows):
    return None if tensor is None else tensor[torch.tensor(rows, dtype=torch.int64)]


def asynchronous_complete_cumsum(x):
    rows = [_running(row) for row in torch.atleast_2d(x).tolist()]
    return _rounded(rows, x).view(*x.shape[:-1], x.size(-1) + 1)


def asynchronous_inclusive_cumsum(x):
    return _rounded(_running(x.flatten().tolist())[1:], x).view(x.shape)


def asynchronous_exclusive_cumsum(x):
    return _rounded(_running(x.flatten().tolist())[:-1], x).view(x.shape)


def segment_sum_csr(batch, segments, values):
    bounds = itertools.pairwise(segments.tolist())
    return _rounded([sum(values[a * batch : b * batch].tolist()) for a, b in bounds], values)


def _bags(bags, lengths, offsets, values, weights):
    rows = [row for bag in bags for row in range(offsets[bag], offsets[bag + 1])]
    return _take(lengths, bags), _take(values, rows), _take(weights, rows)


def _weight_rows(weights, values):
    if weights is None or weights.dim() == 1:
        return weights
    is_row = len(weights) == 1 != len(values)
    is_vector = is_row or weights.size(1) == 1 or 0 < len(values) == weights.numel()
    return weights.flatten() if is_vector else weights


def permute_1D_sparse_data(permute, lengths, values, weights, total):
    weights = _weight_rows(weights, values)
    return _bags(permute.tolist(), lengths, _running(lengths.tolist()), values, weights)


def permute_2D_sparse_data_input1D(permute, lengths, values, stride, weights, total):
    bags = [feature * stride + bag for feature in permute.tolist() for bag in range(stride)]
    return _bags(bags, lengths, _running(lengths.tolist()), values, _weight_rows(weights, values))


def permute_2D_sparse_data(permute, lengths, values, weights, total):
    batch = lengths.size(1)
    flat, *rest = permute_2D_sparse_data_input1D(
        permute, lengths.flatten(), values, batch, weights, total
    )
    return flat.view(len(permute), batch), *rest


def keyed_jagged_index_select_dim1(values, lengths, offsets, indices, batch, weights, total):
    bags = [key + j for key in range(0, len(lengths), batch or 1) for j in indices.tolist()]
    lengths, values, weights = _bags(bags, lengths, offsets.tolist(), values, weights)
    return [values, lengths] + ([] if weights is None else [weights.detach()])


def invert_permute(permute):
    return _rounded([permute.tolist().index(i) for i in range(len(permute))], permute)


def permute_pooled_embs(embs, offsets, permute, *inverse):
    return torch.cat([embs[:, offsets[i] : offsets[i + 1]] for i in permute], 1)


permute_pooled_embs_split = permute_pooled_embs_auto_grad = permute_pooled_embs
permute_pooled_embs_auto_grad_split = permute_pooled_embs


def offsets_range(offsets, size):
    bounds = itertools.pairwise([*offsets.tolist(), size])
    return _rounded([i for a, b in bounds for i in range(b - a)], offsets)


def expand_into_jagged_permute(permute, inputs, outputs, size):
    runs = zip(inputs[permute].tolist(), outputs.diff().tolist(), strict=True)
    return _rounded([first + i for first, length in runs for i in range(length)], permute)


def init_address_lookup(slots, offsets, sizes):
    for (first, end), size in zip(itertools.pairwise(offsets.tolist()), sizes, strict=True):
        for row in range(end - first):
            slots[first + row] = row if row < size else 0


def _shared_rows(offsets, max_lengths):
    """Each kept row's number, and its number when padded."""
    pairs = [(node, node) for node in range(len(offsets[0]) - 1)]
    for level, longest in zip((level.tolist() for level in offsets), max_lengths, strict=True):
        pairs = [
            (level[node] + i, place * longest + i)
            for node, place in pairs
            for i in range(min(level[node + 1] - level[node], longest))
        ]
    return torch.tensor(pairs, dtype=torch.int64).view(-1, 2).unbind(1)


def jagged_to_padded_dense(values, offsets, max_lengths, padding):
    shape, width = [len(offsets[0]) - 1, *max_lengths], values.shape[1:][-1:]
    out = torch.full([math.prod(shape), *width], float(padding)).to(values.dtype)
    jagged, padded = _shared_rows(offsets, max_lengths)
    if len(values) == 0:
        jagged = padded = jagged[:0]
    out[padded] = values.reshape(len(values), *width)[jagged]
    return out.view(*shape, *width)


jagged_to_padded_dense_forward = jagged_to_padded_dense


def jagged_1d_to_dense(values, offsets, length, padding=0):
    return jagged_to_padded_dense(values, [offsets], [length], padding)


jagged_2d_to_dense = jagged_1d_to_dense


def dense_to_jagged_forward(dense, offsets, total):
    rows = dense.flatten(0, len(offsets))
    out = dense.new_zeros(offsets[-1][-1] if total is None else total, *rows.shape[1:])
    jagged, padded = _shared_rows(offsets, dense.shape[1 : len(offsets) + 1])
    out[jagged] = rows[padded]
    return out


jagged_to_padded_dense_backward = dense_to_jagged_forward


def dense_to_jagged(dense, offsets, total):
    return dense_to_jagged_forward(dense, offsets, total), offsets


def _shard(id, size, buckets, blocks, boundaries, modulus):
    local = blocks // buckets
    if boundaries is None:
        if id < size * blocks:
            return divmod(id, size * local)
        return id % blocks // local, id // blocks
    key = id if size else id % blocks * boundaries[-1] % modulus // blocks
    j = bisect.bisect_right(boundaries, key) - 1
    bucket, new_id = (j, id - boundaries[j]) if j < buckets else (id % buckets, id // buckets)
    return bucket, new_id if size else id // blocks


def _feature_of_each_bag(bags, features, batch_sizes):
    sizes = [bags // max(features, 1)] * features if batch_sizes is None else batch_sizes.tolist()
    return [feature for feature, size in enumerate(sizes) for _ in range(size)]


def block_bucketize_sparse_features(lengths, ids, pos, sequence, sizes, buckets, *options):
    weights, batch_sizes, _, boundaries, keep, blocks, keeps = options
    modulus, offsets = 2 ** (8 * ids.element_size()), _running(lengths.tolist())
    new_lengths, records = lengths.new_zeros(buckets, len(lengths)), []
    for bag, t in enumerate(_feature_of_each_bag(len(lengths), len(sizes), batch_sizes)):
        rule = int(sizes[t]), buckets, buckets if blocks is None else int(blocks[t])
        for at in range(offsets[bag], offsets[bag + 1]):
            id = int(ids[at]) % modulus
            bucket, new_id = _shard(id, *rule, boundaries and boundaries[t].tolist(), modulus)
            new_id = id if (keep if keeps is None else keeps[t]) else new_id
            signed = new_id - modulus * (2 * new_id >= modulus)
            records.append((bucket, at, signed, at - offsets[bag]))
            new_lengths[bucket, bag] += 1
    _, order, new_ids, places = torch.tensor(sorted(records), dtype=torch.int64).view(-1, 4).T
    return (
        new_lengths.flatten(),
        new_ids.to(ids.dtype).view(ids.shape),
        None if weights is None else weights[order],
        places.to(ids.dtype).view(ids.shape) if pos else None,
        order.argsort().to(ids.dtype) if sequence else None,
    )


def bounds_check_indices(rows, ids, offsets, mode, warning, weights, b_offsets, max_b):
    faults = int(offsets[-1] != len(ids))
    offsets[-1] = len(ids)
    batch_sizes = None if b_offsets is None else b_offsets.diff()
    for bag, table in enumerate(_feature_of_each_bag(len(offsets) - 1, len(rows), batch_sizes)):
        first, end = offsets[bag : bag + 2].tolist()
        faults += not 0 <= first <= end <= len(ids)
        offsets[bag] = first = max(0, min(first, len(ids)))
        offsets[bag + 1] = end = max(first, min(end, len(ids)))
        is_bad = (ids[first:end] < -1) | (ids[first:end] >= rows[table])
        ids[first:end][is_bad] = 0
        faults += int(is_bad.sum())
    if mode == 1:
        warning[0] = faults

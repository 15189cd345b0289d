// Each operator groups its entries by the row of the result, and hands them to gather and reduce.
#include "gpu/backend.h"
#include "gpu/dense/values.h"
#include "gpu/graph/spmm.h"
#include "gpu/loops/carrier.h"
#include "gpu/loops/sorting.h"
#include "ops/segments/segments.h"

namespace sparsel::gpu {
namespace {

/// For each entry, one over what its segment's sum is divided by, in the dtype in which `dtype` is
/// summed.
Array shares_of(Call& call, const View& segment_ids, int64_t segments, Reduce reduce, DType dtype) {
  const Array sizes = allocate<int32_t>(call.context(), segments);
  fill_zeros(call, sizes);
  auto* counts = sizes.mutable_data<int32_t>();
  const Indices ids(segment_ids);
  for_each(call, segment_ids.size(), [=] __device__(int64_t at) {
    if (is_valid_id(ids[at], segments)) device::atomic_add(counts + ids[at], 1);
  });
  Array out = call.context().allocate(summed_as(dtype), {segment_ids.size()});
  void* shares = out.mutable_data();
  for_each(call, segment_ids.size(), [=] __device__(int64_t at) {
    const int count = is_valid_id(ids[at], segments) ? counts[ids[at]] : 1;
    const auto set = [&](auto size) {
      static_cast<decltype(size)*>(shares)[at] =
          1 / (reduce == Reduce::kMean ? size : ::sqrt(size));
    };
    dtype == DType::kFloat64 ? set(static_cast<double>(count)) : set(static_cast<float>(count));
  });
  return out;
}

/// The rows that entries read, and their weights, in the order of a sort.
struct SortedEntries {
  Segments grouped_by(const View& ptr) const { return {ptr, ids, weights}; }

  Array ids;
  std::optional<Array> weights;
};

SortedEntries rearrange(Call& call, const Sorted& sorted, const IdList& ids,
                        const std::optional<View>& weights) {
  Array moved_ids = allocate<int32_t>(call.context(), ids.size);
  const Carry carry{weights};
  Array moved_weights = allocate_carried(call.context(), carry, ids.size);
  const Indices order(sorted.order);
  const MutableIndices ids_out(moved_ids);
  const Carrier carrier(carry, moved_weights);
  for_each(call, ids.size, [=] __device__(int64_t slot) {
    const int64_t entry = order[slot];
    ids_out.set(slot, ids(entry));
    carrier.move(slot, entry);
  });
  if (!weights) return {std::move(moved_ids), std::nullopt};
  return {std::move(moved_ids), std::move(moved_weights)};
}

/// The entries of a gradient, sorted by the row of the data.
SortedEntries entries_of_grad(Call& call, const Sorted& sorted, const View& grad,
                              const Segments& entries, Reduce reduce) {
  const IdList segment_ids(call, "segment_ids", entries.index, grad.shape()[0]);
  SortedEntries moved = rearrange(call, sorted, segment_ids, entries.value);
  if (reduce != Reduce::kSum) {
    moved.weights = shares_of(call, moved.ids, segment_ids.bound, reduce, grad.dtype());
  }
  return moved;
}

Array reduce_sorted(Call& call, const Segments& segments, const View& matrix, Reduce reduce) {
  const Check id_check = call.check("segment_ids");
  const Check order_check = call.check("segment_ids must not decrease");
  const Indices ids(segments.index);
  const int64_t count = segments.count;
  for_each(call, segments.index.size(), [=] __device__(int64_t at) {
    if (accept_id(id_check, at, ids[at], count) && at > 0 && ids[at] < ids[at - 1]) {
      refuse(order_check, at);
    }
  });
  const Array ptr = find_starts(call, segments.index, count);
  if (reduce != Reduce::kSqrtN) {
    return reduce_groups(call, {ptr, segments.col, segments.value}, matrix, reduce);
  }
  const Array shares = shares_of(call, segments.index, count, reduce, matrix.dtype());
  return reduce_groups(call, {ptr, segments.col, shares}, matrix, Reduce::kSum);
}

Array reduce_by_key(Call& call, const IdList& keys, const IdList& ids,
                    const std::optional<View>& weights, const View& matrix, Reduce reduce) {
  const Sorted sorted = sort_ids(call, keys);
  const SortedEntries moved = rearrange(call, sorted, ids, weights);
  return reduce_groups(call, moved.grouped_by(find_starts(call, sorted.keys, keys.bound)), matrix,
                       reduce);
}

/// The two columns of pairs, unless their keys come out of order. Waits.
std::optional<std::pair<Array, Array>> split_if_sorted(Call& call, const IdList& keys,
                                                       const IdList& ids) {
  std::pair columns{allocate<int32_t>(call.context(), keys.size),
                    allocate<int32_t>(call.context(), keys.size)};
  const Array found = allocate<int64_t>(call.context(), 1);
  fill_zeros(call, found);
  auto* has_decrease = found.mutable_data<int64_t>();
  const MutableIndices keys_out(columns.first);
  const MutableIndices ids_out(columns.second);
  for_each(call, keys.size, [=] __device__(int64_t at) {
    const int64_t key = keys(at);
    keys_out.set(at, key);
    ids_out.set(at, ids(at));
    if (at > 0 && key < keys(at - 1)) *has_decrease = 1;
  });
  if (call.read_last(found) != 0) return std::nullopt;
  return columns;
}

/// Pairs mostly come in the order of their rows, but the host must wait to learn that.
Array reduce_pairs(Call& call, const Segments& pairs, const View& matrix, Reduce reduce) {
  const int first = segment_column(pairs);
  const IdList keys =
      IdList(call, first == 0 ? "row" : "col", pairs.index, pairs.count).column(first);
  const IdList ids =
      IdList(call, first == 0 ? "col" : "row", pairs.index, matrix.shape()[0]).column(1 - first);
  if (first == 0 && call.waits_for_checks()) {
    if (const auto columns = split_if_sorted(call, keys, ids)) {
      const Array ptr = find_starts(call, columns->first, keys.bound);
      return reduce_groups(call, {ptr, columns->second, pairs.value}, matrix, reduce);
    }
  }
  return reduce_by_key(call, keys, ids, pairs.value, matrix, reduce);
}

}  // namespace

Array segment_reduce(Call& call, const Segments& segments, const View& matrix, Reduce reduce) {
  if (has_pairs(segments)) return reduce_pairs(call, segments, matrix, reduce);
  if (segments.grouping == Grouping::kSortedIds)
    return reduce_sorted(call, segments, matrix, reduce);
  IdList keys(call, "segment_ids", segments.index, segments.count);
  keys.drops_negative = segments.grouping == Grouping::kIdsOrNone;
  if (segments.col) {
    const IdList ids(call, "ids", *segments.col, matrix.shape()[0]);
    return reduce_by_key(call, keys, ids, segments.value, matrix, reduce);
  }
  const Sorted sorted = sort_ids(call, keys);
  const Array ptr = find_starts(call, sorted.keys, keys.bound);
  Segments groups{ptr, sorted.order, segments.value};
  if (segments.value) groups.order = sorted.order;
  return reduce_groups(call, groups, matrix, reduce);
}

Array segment_grad(Call& call, const Segments& entries, const View& grad, Reduce reduce,
                   int64_t rows) {
  const Sorted sorted = sort_ids(call, {call, "ids", *entries.col, rows});
  const SortedEntries moved = entries_of_grad(call, sorted, grad, entries, reduce);
  return reduce_groups(call, moved.grouped_by(find_starts(call, sorted.keys, rows)), grad,
                       Reduce::kSum);
}

SparseRows segment_grad_rows(Call& call, const Segments& entries, const View& grad, Reduce reduce,
                             int64_t rows) {
  const int64_t size = entries.col->size();
  const Sorted sorted = sort_ids(call, {call, "ids", *entries.col, rows});
  const SortedEntries moved = entries_of_grad(call, sorted, grad, entries, reduce);
  const Indices keys(sorted.keys);
  const Array totals = running_totals(
      call, size, [=] __device__(int64_t at) { return at == 0 || keys[at] != keys[at - 1]; });
  const int64_t groups = call.read_last(totals);

  const Array starts = allocate<int32_t>(call.context(), groups + 1);
  Array distinct = call.context().allocate(entries.col->dtype(), {groups});
  const auto* groups_before = totals.data<int64_t>();
  const MutableIndices ptr(starts);
  const MutableIndices ids(distinct);
  for_each(call, size + 1, [=] __device__(int64_t at) {
    const int64_t group = groups_before[at];
    if (at < size && groups_before[at + 1] == group) return;
    ptr.set(group, at);
    if (at < size) ids.set(group, keys[at]);
  });
  return {reduce_groups(call, moved.grouped_by(starts), grad, Reduce::kSum), std::move(distinct)};
}

const Provides<sparsel::segment_reduce, segment_reduce> kSegmentReduce;
const Provides<sparsel::segment_grad, segment_grad> kSegmentGrad;
const Provides<sparsel::segment_grad_rows, segment_grad_rows> kSegmentGradRows;

}  // namespace sparsel::gpu

// Each operator groups its entries by the row of the result, and hands them to gather and reduce.
#include "gpu/dense/values.h"
#include "gpu/loops/carrier.h"
#include "gpu/loops/sorting.h"
#include "gpu/operators.h"

namespace sparsel::gpu {
namespace {

/// Reduces the rows of `dense`, which its first `outer` dimensions count.
Array reduce_dense(Call& call, const Segments& groups, const View& dense,
                   Reduce reduce = Reduce::kSum, int outer = 1) {
  const auto sizes = dense.shape().sizes();
  const View matrix(dense.data(), dense.dtype(),
                    {Shape(sizes.first(outer)).elements(), Shape(sizes.subspan(outer)).elements()});
  std::vector<int64_t> result_sizes{groups.rows()};
  result_sizes.insert(result_sizes.end(), sizes.begin() + outer, sizes.end());
  return reduce_groups(call, groups, matrix, reduce, Shape(result_sizes));
}

/// For each entry, one over what its segment's sum is divided by, in the dtype in which `dtype` is
/// summed.
Array shares_of(Call& call, const View& segment_ids, int64_t segments, Combiner combiner,
                DType dtype) {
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
          1 / (combiner == Combiner::kMean ? size : ::sqrt(size));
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
                              const SegmentEntries& entries) {
  const IdList segment_ids(call, "segment_ids", entries.segment_ids, grad.shape()[0]);
  SortedEntries moved = rearrange(call, sorted, segment_ids, entries.weights);
  if (entries.combiner != Combiner::kSum) {
    moved.weights = shares_of(call, moved.ids, segment_ids.bound, entries.combiner, grad.dtype());
  }
  return moved;
}

Array transposed(Call& call, const View& matrix) {
  const int64_t rows = matrix.shape()[0];
  const int64_t columns = matrix.shape()[1];
  Array out = call.context().allocate(matrix.dtype(), {columns, rows});
  if (out.size() == 0) return out;
  copy_elements(call, {.nest = {2, {columns, rows}, out.size()},
                       .element_bytes = size_of(out.dtype()),
                       .from = matrix.data(),
                       .from_strides = {1, columns},
                       .to = out.mutable_data(),
                       .to_strides = {rows, 1}});
  return out;
}

}  // namespace

Array sparse_segment_reduce(Call& call, const View& data, const SegmentEntries& entries,
                            int64_t segments) {
  const Check id_check = call.check("segment_ids");
  const Check order_check = call.check("segment_ids must not decrease");
  const Indices ids(entries.segment_ids);
  for_each(call, entries.ids.size(), [=] __device__(int64_t at) {
    if (accept_id(id_check, at, ids[at], segments) && at > 0 && ids[at] < ids[at - 1]) {
      refuse(order_check, at);
    }
  });
  const Array ptr = find_starts(call, entries.segment_ids, segments);
  if (entries.combiner == Combiner::kSqrtN) {
    const Array shares =
        shares_of(call, entries.segment_ids, segments, entries.combiner, data.dtype());
    return reduce_dense(call, {ptr, entries.ids, shares}, data);
  }
  return reduce_dense(call, {ptr, entries.ids, entries.weights}, data,
                      entries.combiner == Combiner::kMean ? Reduce::kMean : Reduce::kSum);
}

Array sparse_segment_grad(Call& call, const View& grad, const SegmentEntries& entries,
                          int64_t rows) {
  const Sorted sorted = sort_ids(call, {call, "ids", entries.ids, rows});
  const SortedEntries moved = entries_of_grad(call, sorted, grad, entries);
  return reduce_dense(call, moved.grouped_by(find_starts(call, sorted.keys, rows)), grad);
}

SparseRows sparse_segment_grad_rows(Call& call, const View& grad, const SegmentEntries& entries,
                                    int64_t rows) {
  const int64_t size = entries.ids.size();
  const Sorted sorted = sort_ids(call, {call, "ids", entries.ids, rows});
  const SortedEntries moved = entries_of_grad(call, sorted, grad, entries);
  const Indices keys(sorted.keys);
  const Array totals = running_totals(
      call, size, [=] __device__(int64_t at) { return at == 0 || keys[at] != keys[at - 1]; });
  const int64_t groups = call.read_last(totals);

  const Array starts = allocate<int32_t>(call.context(), groups + 1);
  Array distinct = call.context().allocate(entries.ids.dtype(), {groups});
  const auto* groups_before = totals.data<int64_t>();
  const MutableIndices ptr(starts);
  const MutableIndices ids(distinct);
  for_each(call, size + 1, [=] __device__(int64_t at) {
    const int64_t group = groups_before[at];
    if (at < size && groups_before[at + 1] == group) return;
    ptr.set(group, at);
    if (at < size) ids.set(group, keys[at]);
  });
  return {reduce_dense(call, moved.grouped_by(starts), grad), std::move(distinct)};
}

Array unsorted_segment_sum(Call& call, const View& data, const View& segment_ids,
                           int64_t segments) {
  IdList keys(call, "segment_ids", segment_ids, segments);
  keys.drops_negative = true;
  const Sorted sorted = sort_ids(call, keys);
  return reduce_dense(call, {find_starts(call, sorted.keys, segments), sorted.order}, data,
                      Reduce::kSum, segment_ids.shape().rank());
}

/// It always sorts, as the host would have to wait to learn that it need not.
Array spmm_coo(Call& call, const CooMatrix& matrix, const View& dense, bool transpose_matrix,
               bool transpose_dense) {
  if (transpose_dense) {
    return spmm_coo(call, matrix, transposed(call, dense), transpose_matrix, false);
  }
  IdList row = IdList(call, "row", matrix.indices, matrix.rows).column(0);
  IdList col = IdList(call, "col", matrix.indices, matrix.columns).column(1);
  if (transpose_matrix) std::swap(row, col);
  const Sorted sorted = sort_ids(call, row);
  const SortedEntries moved = rearrange(call, sorted, col, matrix.value);
  return reduce_dense(call, moved.grouped_by(find_starts(call, sorted.keys, row.bound)), dense);
}

}  // namespace sparsel::gpu

// Each operator groups its entries by the row of the result, and hands them to spmm. Only
// narrow rows in no order are scattered instead.
#include <algorithm>
#include <array>
#include <cmath>

#include "cpu/backend.h"
#include "cpu/graph/spmm.h"
#include "cpu/indices.h"
#include "cpu/loops/group_apply.h"
#include "cpu/loops/grouping.h"
#include "cpu/loops/scatter.h"
#include "ops/segments/segments.h"
#include "ops/shapes.h"
#include "ops/visit.h"

namespace sparsel::cpu {
namespace {

/// Reduces weights[e] * matrix[ids[e]] into row keys[e], for keys in any order.
Array reduce_by_key(Context& context, int64_t entries, const IdColumn& keys, const IdColumn& ids,
                    const std::optional<View>& weights, const View& matrix, Reduce reduce) {
  if (reduce == Reduce::kSum && scatter_suits(matrix.dtype(), matrix.shape()[1])) {
    return scatter(context, entries, keys, ids, weights, matrix);
  }
  const CsrArrays sorted = sort_by_key(context, entries, keys, ids, weights);
  const auto* ptr = sorted.rowptr.data<int64_t>();
  const Shape kept{ptr[keys.bound]};
  Segments groups{View(ptr, {keys.bound + 1}), View(sorted.col.data<int32_t>(), kept)};
  if (weights) groups.value = View(sorted.carried.data(), weights->dtype(), kept);
  return cpu::spmm(context, groups, matrix, reduce);
}

/// For each of the `segment_ids`, one over what its segment's sum is divided by, in the
/// dtype in which `dense` is summed.
Array shares_of(Context& context, const View& given, int64_t segments, Reduce reduce,
                const View& dense) {
  const Array segment_ids = checked_ids(context, "segment_ids", given, segments);
  const auto shares_as = [&]<class Scalar>(Scalar) {
    const Indices ids(segment_ids);
    std::vector<int32_t> counts(segments);
    for (int64_t at = 0; at < ids.size(); ++at) ++counts[ids[at]];
    Scratch<Scalar> shares(context, segments);
    for (int64_t segment = 0; segment < segments; ++segment) {
      const auto count = static_cast<Scalar>(std::max(counts[segment], 1));
      shares[segment] = 1 / (reduce == Reduce::kMean ? count : std::sqrt(count));
    }
    Array out = allocate<Scalar>(context, ids.size());
    parallel_ranges(context, ids.size(), 4 * kGrain, [&](int64_t begin, int64_t end) {
      for (int64_t at = begin; at < end; ++at) out.mutable_data<Scalar>()[at] = shares[ids[at]];
    });
    return out;
  };
  return dense.dtype() == DType::kFloat64 ? shares_as(double{}) : shares_as(float{});
}

Array reduce_sorted(Context& context, const Segments& segments, const View& matrix, Reduce reduce) {
  const std::optional<Array> ptr = pointers_if_sorted(
      context, segments.index.size(), {"segment_ids", &segments.index, segments.count});
  require(ptr.has_value(), Argument{"segment_ids"}, " must not decrease");
  if (reduce != Reduce::kSqrtN) {
    return cpu::spmm(context, {*ptr, segments.col, segments.value}, matrix, reduce);
  }
  const Array shares = shares_of(context, segments.index, segments.count, reduce, matrix);
  return cpu::spmm(context, {*ptr, segments.col, shares}, matrix, Reduce::kSum);
}

Array reduce_pairs(Context& context, const Segments& pairs, const View& matrix, Reduce reduce) {
  const int64_t entries = pairs.index.shape()[0];
  const int first = segment_column(pairs);
  const IdColumn keys{first == 0 ? "row" : "col", &pairs.index, pairs.count, first};
  const IdColumn ids{first == 0 ? "col" : "row", &pairs.index, matrix.shape()[0], 1 - first};
  if (const Array col = allocate<int32_t>(context, entries);
      const auto ptr =
          pointers_if_sorted(context, entries, keys, &ids, col.mutable_data<int32_t>())) {
    return cpu::spmm(context, {*ptr, col, pairs.value}, matrix, reduce);
  }
  return reduce_by_key(context, entries, keys, ids, pairs.value, matrix, reduce);
}

}  // namespace

Array segment_reduce(Context& context, const Segments& segments, const View& matrix,
                     Reduce reduce) {
  if (has_pairs(segments)) return reduce_pairs(context, segments, matrix, reduce);
  if (segments.grouping == Grouping::kSortedIds)
    return reduce_sorted(context, segments, matrix, reduce);
  const IdColumn keys{.name = "segment_ids",
                      .ids = &segments.index,
                      .bound = segments.count,
                      .drops_negative = segments.grouping == Grouping::kIdsOrNone};
  if (!segments.col && !keys.drops_negative && !scatter_suits(matrix.dtype(), matrix.shape()[1])) {
    // The ids of a batch of graphs are sorted, and most others show at once that they are not.
    if (const auto ptr = pointers_if_sorted(context, segments.index.size(), keys)) {
      return cpu::spmm(context, {*ptr, std::nullopt, segments.value}, matrix, reduce);
    }
  }
  const IdColumn ids{"ids", segments.col ? &*segments.col : nullptr, matrix.shape()[0]};
  return reduce_by_key(context, segments.index.size(), keys, ids, segments.value, matrix, reduce);
}

Array segment_grad(Context& context, const Segments& segments, const View& grad, Reduce reduce,
                   int64_t rows) {
  std::optional<Array> shares;
  if (reduce != Reduce::kSum) {
    shares = shares_of(context, segments.index, grad.shape()[0], reduce, grad);
  }
  return reduce_by_key(context, segments.index.size(), {"ids", &*segments.col, rows},
                       {"segment_ids", &segments.index, grad.shape()[0]},
                       shares ? std::optional<View>(*shares) : segments.value, grad, Reduce::kSum);
}

SparseRows segment_grad_rows(Context& context, const Segments& entries, const View& grad,
                             Reduce reduce, int64_t rows) {
  using Use = Record<uint32_t, int32_t>;
  const int64_t count = entries.col->size();
  const IdColumn ids{"ids", &*entries.col, rows};
  const IdColumn segment_ids{"segment_ids", &entries.index, grad.shape()[0]};
  const SortedRecords<Use> sorted(
      context, count, bit_width(rows), [&](int64_t begin, int64_t end, Use* out) {
        std::array<int32_t, kBlock> id, segment;  // NOLINT(*-member-init): filled as far as read
        for (; begin < end; begin += kBlock, out += kBlock) {
          const int64_t size = std::min<int64_t>(kBlock, end - begin);
          ids.read(begin, begin + size, id.data());
          segment_ids.read(begin, begin + size, segment.data());
          for (int64_t at = 0; at < size; ++at)
            out[at] = {static_cast<uint32_t>(id[at]), segment[at]};
        }
      });
  const Use* uses = sorted.data();

  std::optional<Array> ptr;
  sorted.for_each_group([&](int64_t groups) {
    auto* starts = ptr.emplace(allocate<int32_t>(context, groups + 1)).mutable_data<int32_t>();
    starts[groups] = static_cast<int32_t>(count);
    return [starts](int64_t group, int64_t first) { starts[group] = static_cast<int32_t>(first); };
  });
  Array segments = allocate<int32_t>(context, count);
  for (int64_t at = 0; at < count; ++at) segments.mutable_data<int32_t>()[at] = uses[at].item;
  Array distinct = context.allocate(entries.col->dtype(), {ptr->size() - 1});
  visit_index(distinct.dtype(), [&]<class Id>(Id) {
    std::transform(ptr->data<int32_t>(), ptr->data<int32_t>() + distinct.size(),
                   distinct.mutable_data<Id>(),
                   [uses](int32_t first) { return static_cast<Id>(uses[first].key); });
  });
  std::optional<Array> shares;
  if (reduce != Reduce::kSum) {
    shares = shares_of(context, segments, grad.shape()[0], reduce, grad);
  }
  return {cpu::spmm(context, {*ptr, segments, shares}, grad, Reduce::kSum), std::move(distinct)};
}

const Provides<sparsel::segment_reduce, segment_reduce> kSegmentReduce;
const Provides<sparsel::segment_grad, segment_grad> kSegmentGrad;
const Provides<sparsel::segment_grad_rows, segment_grad_rows> kSegmentGradRows;

}  // namespace sparsel::cpu

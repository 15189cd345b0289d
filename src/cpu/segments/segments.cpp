// Each operator groups its entries by the row of the result, and hands them to spmm. Only
// narrow rows in no order are scattered instead.
#include <algorithm>
#include <array>
#include <cmath>

#include "cpu/indices.h"
#include "cpu/loops/group_apply.h"
#include "cpu/loops/grouping.h"
#include "cpu/loops/scatter.h"
#include "cpu/operators.h"
#include "ops/shapes.h"
#include "ops/visit.h"

namespace sparsel::cpu {
namespace {

/// A dense operand whose first `outer` dimensions count its rows.
class Rows {
 public:
  explicit Rows(const View& dense, int outer = 1)
      : inner_(dense.shape().sizes().subspan(outer)),
        matrix_(dense.data(), dense.dtype(),
                {Shape(dense.shape().sizes().first(outer)).elements(), inner_.elements()}) {}

  Array reduce(Context& context, const Segments& segments, Reduce how = Reduce::kSum) const {
    return reshaped(cpu::spmm(context, segments, matrix_, how, false).out);
  }

  /// out[keys[e]] += weights[e] * rows[ids[e]], for keys in any order.
  Array sum_by_key(Context& context, int64_t entries, const IdColumn& keys, const IdColumn& ids,
                   const std::optional<View>& weights) const {
    if (scatter_suits(matrix_.dtype(), inner_.elements())) {
      return reshaped(scatter(context, entries, keys, ids, weights, matrix_));
    }
    const CsrArrays sorted = sort_by_key(context, entries, keys, ids, weights);
    const auto* ptr = sorted.rowptr.data<int64_t>();
    const Shape kept{ptr[keys.bound]};
    Segments groups{View(ptr, {keys.bound + 1}), View(sorted.col.data<int32_t>(), kept)};
    if (weights) groups.value = View(sorted.carried.data(), weights->dtype(), kept);
    return reduce(context, groups);
  }

 private:
  Array reshaped(Array out) const {
    std::vector<int64_t> sizes{out.shape()[0]};
    sizes.insert(sizes.end(), inner_.sizes().begin(), inner_.sizes().end());
    const Shape shape(sizes);
    void* data = out.mutable_data();
    return {data, matrix_.dtype(), shape, std::move(out).release()};
  }

  Shape inner_;
  View matrix_;
};

/// For each of the `segment_ids`, one over what its segment's sum is divided by, in the
/// dtype in which `dense` is summed.
Array shares_of(Context& context, const View& given, int64_t segments, Combiner combiner,
                const View& dense) {
  const Array segment_ids = checked_ids(context, "segment_ids", given, segments);
  const auto shares_as = [&]<class Scalar>(Scalar) {
    const Indices ids(segment_ids);
    std::vector<int32_t> counts(segments);
    for (int64_t at = 0; at < ids.size(); ++at) ++counts[ids[at]];
    Scratch<Scalar> shares(context, segments);
    for (int64_t segment = 0; segment < segments; ++segment) {
      const auto count = static_cast<Scalar>(std::max(counts[segment], 1));
      shares[segment] = 1 / (combiner == Combiner::kMean ? count : std::sqrt(count));
    }
    Array out = allocate<Scalar>(context, ids.size());
    parallel_ranges(context, ids.size(), 4 * kGrain, [&](int64_t begin, int64_t end) {
      for (int64_t at = begin; at < end; ++at) out.mutable_data<Scalar>()[at] = shares[ids[at]];
    });
    return out;
  };
  return dense.dtype() == DType::kFloat64 ? shares_as(double{}) : shares_as(float{});
}

Array transposed(Context& context, const View& matrix) {
  constexpr int64_t kTile = 16;
  const int64_t rows = matrix.shape()[0];
  const int64_t columns = matrix.shape()[1];
  Array out = context.allocate(matrix.dtype(), {columns, rows});
  if (out.size() == 0) return out;
  visit_bits(matrix.dtype(), [&]<class Bits>(Bits) {
    parallel_ranges(context, columns, 4 * kGrain / rows, [&](int64_t begin, int64_t end) {
      const Bits* from = matrix.data<Bits>();
      Bits* to = out.mutable_data<Bits>();
      for (int64_t first = begin; first < end; first += kTile) {
        for (int64_t row = 0; row < rows; ++row) {
          for (int64_t column = first; column < std::min(first + kTile, end); ++column) {
            to[column * rows + row] = from[row * columns + column];
          }
        }
      }
    });
  });
  return out;
}

}  // namespace

Array sparse_segment_reduce(Context& context, const View& data, const SegmentEntries& entries,
                            int64_t segments) {
  const std::optional<Array> ptr = pointers_if_sorted(
      context, entries.ids.size(), {"segment_ids", &entries.segment_ids, segments});
  require(ptr.has_value(), "segment_ids must not decrease");
  if (entries.combiner == Combiner::kSqrtN) {
    const Array shares = shares_of(context, entries.segment_ids, segments, entries.combiner, data);
    return Rows(data).reduce(context, {*ptr, entries.ids, shares});
  }
  return Rows(data).reduce(context, {*ptr, entries.ids, entries.weights},
                           entries.combiner == Combiner::kMean ? Reduce::kMean : Reduce::kSum);
}

Array sparse_segment_grad(Context& context, const View& grad, const SegmentEntries& entries,
                          int64_t rows) {
  std::optional<Array> shares;
  if (entries.combiner != Combiner::kSum) {
    shares = shares_of(context, entries.segment_ids, grad.shape()[0], entries.combiner, grad);
  }
  return Rows(grad).sum_by_key(context, entries.ids.size(), {"ids", &entries.ids, rows},
                               {"segment_ids", &entries.segment_ids, grad.shape()[0]},
                               shares ? std::optional<View>(*shares) : entries.weights);
}

SparseRows sparse_segment_grad_rows(Context& context, const View& grad,
                                    const SegmentEntries& entries, int64_t rows) {
  using Use = Record<uint32_t, int32_t>;
  const int64_t count = entries.ids.size();
  const IdColumn ids{"ids", &entries.ids, rows};
  const IdColumn segment_ids{"segment_ids", &entries.segment_ids, grad.shape()[0]};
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
  Array distinct = context.allocate(entries.ids.dtype(), {ptr->size() - 1});
  visit_index(distinct.dtype(), [&]<class Id>(Id) {
    std::transform(ptr->data<int32_t>(), ptr->data<int32_t>() + distinct.size(),
                   distinct.mutable_data<Id>(),
                   [uses](int32_t first) { return static_cast<Id>(uses[first].key); });
  });
  std::optional<Array> shares;
  if (entries.combiner != Combiner::kSum) {
    shares = shares_of(context, segments, grad.shape()[0], entries.combiner, grad);
  }
  return {Rows(grad).reduce(context, {*ptr, segments, shares}), std::move(distinct)};
}

Array unsorted_segment_sum(Context& context, const View& data, const View& segment_ids,
                           int64_t segments) {
  const int64_t entries = segment_ids.size();
  const IdColumn keys{
      .name = "segment_ids", .ids = &segment_ids, .bound = segments, .drops_negative = true};
  return Rows(data, segment_ids.shape().rank())
      .sum_by_key(context, entries, keys, {"positions", nullptr, entries}, std::nullopt);
}

Array spmm_coo(Context& context, const CooMatrix& matrix, const View& dense, bool transpose_matrix,
               bool transpose_dense) {
  if (transpose_dense) {
    return cpu::spmm_coo(context, matrix, transposed(context, dense), transpose_matrix, false);
  }
  const int64_t entries = matrix.value.size();
  IdColumn row{"row", &matrix.indices, matrix.rows, 0};
  IdColumn col{"col", &matrix.indices, matrix.columns, 1};
  if (transpose_matrix) std::swap(row, col);

  if (const Array ids = allocate<int32_t>(context, entries);
      const auto ptr =
          pointers_if_sorted(context, entries, row, &col, ids.mutable_data<int32_t>())) {
    return Rows(dense).reduce(context, {*ptr, ids, matrix.value});
  }
  return Rows(dense).sum_by_key(context, entries, row, col, matrix.value);
}

}  // namespace sparsel::cpu

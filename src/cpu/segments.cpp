// Each operator groups its entries by the row of the result, and hands them to spmm.
#include <algorithm>
#include <array>
#include <cmath>

#include "cpu/group_apply.h"
#include "cpu/grouping.h"
#include "cpu/indices.h"
#include "cpu/operators.h"
#include "ops/shapes.h"
#include "ops/visit.h"

namespace sparsel::cpu {
namespace {

/// Reduces the rows of `dense`, whose first `outer` dimensions count them. The result keeps the
/// other dimensions.
Array reduce_rows(Context& context, const Segments& segments, const View& dense, int outer = 1,
                  Reduce reduce = Reduce::kSum) {
  const auto sizes = dense.shape().sizes();
  const auto inner = sizes.subspan(outer);
  const View matrix(dense.data(), dense.dtype(),
                    {Shape(sizes.first(outer)).elements(), Shape(inner).elements()});
  std::vector<int64_t> out_sizes{segments.rows()};
  out_sizes.insert(out_sizes.end(), inner.begin(), inner.end());
  const Shape shape(out_sizes);
  Array out = cpu::spmm(context, segments, matrix, reduce, false).out;
  void* data = out.mutable_data();
  return {data, dense.dtype(), shape, std::move(out).release()};
}

/// The groups of sort_by_key, without the dropped entries.
Segments kept(const CsrArrays& sorted) {
  const int64_t rows = sorted.rowptr.size() - 2;
  const auto* ptr = sorted.rowptr.data<int64_t>();
  return {View(ptr, {rows + 1}), View(sorted.col.data<int32_t>(), {ptr[rows]}),
          sorted.carried.size() > 0 ? std::optional<View>(sorted.carried) : std::nullopt};
}

/// For each of the checked `segment_ids`, one over what its segment's sum is divided by, in the
/// dtype in which `dense` is summed.
Array shares_of(Context& context, const View& segment_ids, int64_t segments, Combiner combiner,
                const View& dense) {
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

/// `uses` holds, for each row of the result, the segments that read it.
Array reduce_grad(Context& context, const Segments& uses, const View& grad, Combiner combiner) {
  if (combiner == Combiner::kSum) return reduce_rows(context, uses, grad);
  const Array shares = shares_of(context, *uses.col, grad.shape()[0], combiner, grad);
  return reduce_rows(context, {uses.rowptr, uses.col, shares}, grad);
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
    return reduce_rows(context, {*ptr, entries.ids, shares}, data);
  }
  return reduce_rows(context, {*ptr, entries.ids, entries.weights}, data, 1,
                     entries.combiner == Combiner::kMean ? Reduce::kMean : Reduce::kSum);
}

Array sparse_segment_grad(Context& context, const View& grad, const SegmentEntries& entries,
                          int64_t rows) {
  const CsrArrays uses =
      sort_by_key(context, entries.ids.size(), {"ids", &entries.ids, rows},
                  {"segment_ids", &entries.segment_ids, grad.shape()[0]}, entries.weights);
  return reduce_grad(context, kept(uses), grad, entries.combiner);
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
  return {reduce_grad(context, {*ptr, segments}, grad, entries.combiner), std::move(distinct)};
}

Array unsorted_segment_sum(Context& context, const View& data, const View& segment_ids,
                           int64_t segments) {
  const int64_t entries = segment_ids.size();
  const CsrArrays sorted = sort_by_key(
      context, entries,
      {.name = "segment_ids", .ids = &segment_ids, .bound = segments, .drops_negative = true},
      {"positions", nullptr, entries});
  return reduce_rows(context, kept(sorted), data, segment_ids.shape().rank());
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
    return reduce_rows(context, {*ptr, ids, matrix.value}, dense);
  }
  const CsrArrays sorted = sort_by_key(context, entries, row, col, matrix.value);
  return reduce_rows(context, kept(sorted), dense);
}

}  // namespace sparsel::cpu

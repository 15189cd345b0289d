#include "ops/segments/segments.h"

#include <algorithm>

#include "ops/backend.h"
#include "ops/checks.h"

namespace sparsel {
namespace {

/// A dense operand whose first `outer` dimensions count its rows.
class Rows {
 public:
  Rows(std::string_view name, const View& dense, DTypes allowed, int outer = 1) : dense_(dense) {
    check_dtype(name, dense, allowed);
    require(dense.shape().rank() >= outer, Argument{name}, " must not be a scalar");
    inner_ = dense.shape().sizes().subspan(outer);
  }

  int64_t count() const {
    const auto sizes = dense_.shape().sizes();
    return Shape(sizes.first(sizes.size() - inner_.size())).elements();
  }

  View matrix() const {
    return {dense_.data(), dense_.dtype(), {count(), Shape(inner_).elements()}};
  }

  /// Gives the rows of a result the shape of these.
  Array reshaped(Array out) const {
    std::array<int64_t, Shape::kMaxRank + 1> sizes{out.shape()[0]};
    std::ranges::copy(inner_, sizes.begin() + 1);
    const Shape shape(std::span(sizes.data(), inner_.size() + 1));
    void* data = out.mutable_data();
    return {data, dense_.dtype(), shape, std::move(out).release()};
  }

 private:
  const View& dense_;
  std::span<const int64_t> inner_;
};

/// For entries that name their segment. Gives them as a kernel takes them.
Segments checked(Segments segments, const Rows& rows, DType dtype) {
  require(segments.grouping != Grouping::kPointers && segments.grouping <= Grouping::kSwappedPairs,
          "the entries must name their segments");
  require(!segments.order, Argument{"order"}, " goes only with pointers");
  check_dtype("segment_ids", segments.index, kIndexDTypes);
  int64_t entries = segments.index.size();
  if (has_pairs(segments)) {
    entries /= 2;
    check_shape("indices", segments.index, {entries, 2});
    require(!segments.col, Argument{"col"}, " is already in the pairs");
  } else if (segments.col) {
    check_vector("ids", *segments.col, kIndexDTypes);
    check_shape("segment_ids", segments.index, segments.col->shape());
  } else {
    segments.index = View(segments.index.data(), segments.index.dtype(), {entries});
  }
  if (segments.value) {
    require(segments.grouping != Grouping::kIdsOrNone,
            "entries that may be left out take no weights");
    check_dtype("weights", *segments.value, std::array{dtype});
    check_shape("weights", *segments.value, {entries});
  }
  check_count("rows", rows.count());
  check_count("entries", entries);
  return segments;
}

Segments checked_for_gradient(const Segments& segments, const Rows& grad, DType dtype,
                              Reduce reduce, int64_t rows) {
  require(segments.col && segments.grouping <= Grouping::kIds,
          "a gradient needs the segment and the row of each entry");
  require(reduce == Reduce::kSum || reduce == Reduce::kMean || reduce == Reduce::kSqrtN,
          Argument{"reduce"}, " must be sum, mean or sqrtn");
  require(reduce == Reduce::kSum || !segments.value, "only a sum takes weights");
  check_count("rows", rows);
  return checked(segments, grad, dtype);
}

/// How many dimensions of `data` count its rows.
int outer_rank(const Segments& segments, const View& data) {
  if (segments.col || segments.grouping == Grouping::kPointers || has_pairs(segments)) return 1;
  const auto outer = segments.index.shape().sizes();
  require(std::ranges::mismatch(outer, data.shape().sizes()).in1 == outer.end(),
          "the shape of data, ", data.shape(), ", must start with that of segment_ids, ",
          segments.index.shape());
  return segments.index.shape().rank();
}

}  // namespace

Array segment_reduce(Context& context, const Segments& segments, const View& data, Reduce reduce) {
  return run_operator<segment_reduce>(context, [&](auto kernel) {
    const bool is_root = reduce == Reduce::kSqrtN;
    const Rows rows("data", data, is_root ? DTypes(kFloatDTypes) : DTypes(kNumberDTypes),
                    outer_rank(segments, data));
    if (segments.grouping == Grouping::kPointers) {
      return rows.reshaped(spmm(context, segments, rows.matrix(), reduce));
    }
    require(reduce <= Reduce::kSqrtN, Argument{"reduce"}, " is ", static_cast<int64_t>(reduce),
            ", not a Reduce");
    require(!is_root || (segments.grouping == Grouping::kSortedIds && !segments.value),
            "sqrtn needs sorted segment_ids and no weights");
    const Segments entries = checked(segments, rows, data.dtype());
    check_count("segments", segments.count);
    return rows.reshaped(kernel(context, entries, rows.matrix(), reduce));
  });
}

Array segment_grad(Context& context, const Segments& segments, const View& grad, Reduce reduce,
                   int64_t rows) {
  return run_operator<segment_grad>(context, [&](auto kernel) {
    const Rows given("grad", grad, kFloatDTypes);
    const Segments entries = checked_for_gradient(segments, given, grad.dtype(), reduce, rows);
    return given.reshaped(kernel(context, entries, given.matrix(), reduce, rows));
  });
}

SparseRows segment_grad_rows(Context& context, const Segments& segments, const View& grad,
                             Reduce reduce, int64_t rows) {
  return run_operator<segment_grad_rows>(context, [&](auto kernel) -> SparseRows {
    const Rows given("grad", grad, kFloatDTypes);
    const Segments entries = checked_for_gradient(segments, given, grad.dtype(), reduce, rows);
    require(!segments.value, "it takes no weights");
    SparseRows named = kernel(context, entries, given.matrix(), reduce, rows);
    return {given.reshaped(std::move(named.values)), std::move(named.ids)};
  });
}

}  // namespace sparsel

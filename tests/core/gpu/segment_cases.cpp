#include "comparison.h"
#include "ops/tables/slices.h"

namespace sparsel::test {
namespace {

constexpr std::array kCombiners{Combiner::kSum, Combiner::kMean, Combiner::kSqrtN};

/// A pattern's rows are the segments, and its columns the rows of the data.
struct SegmentWork {
  std::string name(std::string_view what) const {
    return joined(what, ", ", dtype, ", width ", width, ", combiner ", static_cast<int>(combiner));
  }

  Match match() const { return combiner == Combiner::kSum ? Match::kExact : Match::kRounded; }

  /// Positive unless sums are exact, so that none cancels.
  View rows(Side& side, int64_t count) const {
    const Shape shape{count, 1, width};
    return side(combiner == Combiner::kSum ? whole_numbers(dtype, shape) : fractions(dtype, shape));
  }

  SegmentEntries entries(Side& side, bool is_weighted) const {
    SegmentEntries given{side(Data(pattern.col, index_type)), side(pattern.row), combiner};
    if (is_weighted && combiner == Combiner::kSum) {
      given.weights = side(whole_numbers(dtype, {pattern.entries()}, 1));
    }
    return given;
  }

  const Pattern& pattern;
  DType dtype;
  int64_t width;
  Combiner combiner;
  DType index_type;
};

void reduce_segments(Side& side, const SegmentWork& work) {
  const SegmentEntries entries = work.entries(side, true);
  side.keep(
      sparse_segment_reduce(side, work.rows(side, work.pattern.n), entries, work.pattern.m()));
}

void spread_segments(Side& side, const SegmentWork& work) {
  const SegmentEntries entries = work.entries(side, true);
  side.keep(sparse_segment_grad(side, work.rows(side, work.pattern.m()), entries, work.pattern.n));
}

void spread_to_named_rows(Side& side, const SegmentWork& work) {
  const SegmentEntries entries = work.entries(side, false);
  const SparseRows rows =
      sparse_segment_grad_rows(side, work.rows(side, work.pattern.m()), entries, work.pattern.n);
  side.keep(rows.values, rows.ids);
}

Ids with_some_negative(Ids ids) {
  for (size_t at = 4; at < ids.size(); at += 9) ids[at] = -1 - static_cast<int64_t>(at);
  return ids;
}

void sum_unsorted(Side& side, const SegmentWork& work) {
  const View ids = side(Data(with_some_negative(work.pattern.col), work.index_type));
  side.keep(unsorted_segment_sum(side, work.rows(side, ids.size()), ids, work.pattern.n));
}

void multiply_coo(Side& side, const SegmentWork& work, bool transposes) {
  const Pattern& pattern = work.pattern;
  Ids pairs;
  for (int64_t at = 0; at < pattern.entries(); ++at) {
    pairs.insert(pairs.end(), {pattern.row[at], pattern.col[at]});
  }
  const CooMatrix matrix{side(Data(pairs, work.index_type).reshaped({pattern.entries(), 2})),
                         side(whole_numbers(work.dtype, {pattern.entries()}, 1)), pattern.m(),
                         pattern.n};
  const Shape shape = transposes ? Shape{work.width, pattern.m()} : Shape{pattern.n, work.width};
  side.keep(spmm_coo(side, matrix, side(whole_numbers(work.dtype, shape)), transposes, transposes));
}

void compare_segments(Comparison& comparison, const SegmentWork& work, bool abuses) {
  const auto run = [&](std::string_view what, Comparison::Case body) {
    if (abuses) return comparison.run(work.name(what), work.pattern, body, work.match());
    comparison.run(work.name(what), body, work.match());
  };
  run("sparse_segment_reduce", [&](Side& side) { reduce_segments(side, work); });
  run("sparse_segment_grad", [&](Side& side) { spread_segments(side, work); });
  run("sparse_segment_grad_rows", [&](Side& side) { spread_to_named_rows(side, work); });
  if (work.combiner != Combiner::kSum) return;
  run("unsorted_segment_sum", [&](Side& side) { sum_unsorted(side, work); });
  run("spmm_coo", [&](Side& side) { multiply_coo(side, work, false); });
  run("spmm_coo of transposes", [&](Side& side) { multiply_coo(side, work, true); });
}

/// A half type's shares are not rounded to it. If they were, these rows would not give exactly 1.
void compare_shares(Comparison& comparison) {
  comparison.run("sparse_segment_grad with shares of 1/7", [](Side& side) {
    const SegmentEntries entries{side(Ids(7, 0)), side(Ids(7, 0)), Combiner::kMean};
    for (const DType dtype : kRowTypes) {
      if (dtype == DType::kFloat32) continue;
      side.keep(sparse_segment_grad(side, side(fractions(dtype, {1, 64})), entries, 1));
    }
  });
}

void apply_rule(Side& side, const Ids& ids, const Shape& table, SliceMethod method) {
  const int count = method == SliceMethod::kSgd ? 1 : (method == SliceMethod::kAdam ? 3 : 2);
  std::vector<MutableView> variables;
  variables.reserve(count);
  for (int at = 0; at < count; ++at)
    variables.push_back(side(fractions(DType::kFloat32, table, at)));
  const View rows = side(method == SliceMethod::kAdam ? with_some_negative(ids) : ids);
  apply_slices(side, variables, rows, side(whole_numbers(DType::kFloat32, {rows.size(), table[1]})),
               {method, 0.125F, 1e-3F, 0.25F, 0.5F, 0.75F});
}

void compare_slices(Comparison& comparison, const Pattern& pattern) {
  for (const SliceMethod method :
       {SliceMethod::kSgd, SliceMethod::kAdagrad, SliceMethod::kRmsprop, SliceMethod::kAdam}) {
    // The rows make the longest runs, and the columns come in no order.
    comparison.run(
        joined("apply_slices ", static_cast<int>(method)), pattern,
        [&](Side& side) {
          apply_rule(side, pattern.row, {pattern.m() + 2, 8}, method);
          apply_rule(side, pattern.col, {pattern.n, 3}, method);
        },
        Match::kRounded);
  }
  comparison.run("unique", pattern, [&](Side& side) {
    for (const DType dtype : kIndexTypes) {
      const DType other = dtype == DType::kInt32 ? DType::kInt64 : DType::kInt32;
      const Uniques found = unique(side, side(Data(with_some_negative(pattern.col), dtype)), other);
      side.keep(found.values, found.positions);
    }
  });
}

}  // namespace

void compare_segment_operators(Comparison& comparison) {
  for (const Pattern& pattern : comparison.patterns()) {
    compare_segments(comparison, {pattern, DType::kFloat32, 4, Combiner::kSum, DType::kInt64},
                     true);
    compare_segments(comparison, {pattern, DType::kFloat64, 1, Combiner::kSqrtN, DType::kInt32},
                     true);
    compare_slices(comparison, pattern);
  }
  const Pattern pattern = Comparison::ordinary();
  for (const DType dtype : kFloatTypes) {
    for (const Combiner combiner : kCombiners) {
      for (const int64_t width : {0, 3, 40}) {
        compare_segments(comparison, {pattern, dtype, width, combiner, DType::kInt32}, false);
      }
    }
  }
  compare_shares(comparison);
}

}  // namespace sparsel::test

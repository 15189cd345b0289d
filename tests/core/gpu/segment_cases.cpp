#include "comparison.h"
#include "ops/tables/slices.h"

namespace sparsel::test {
namespace {

constexpr std::array kCombiners{Reduce::kSum, Reduce::kMean, Reduce::kSqrtN};

/// A pattern's rows are the segments, and its columns the rows of the data.
struct SegmentWork {
  std::string name(std::string_view what) const {
    return joined(what, ", ", dtype, ", width ", width, ", combiner ", static_cast<int>(combiner));
  }

  Match match() const { return combiner == Reduce::kSum ? Match::kExact : Match::kRounded; }

  /// Positive unless sums are exact, so that none cancels.
  View rows(Side& side, int64_t count) const {
    const Shape shape{count, 1, width};
    return side(combiner == Reduce::kSum ? whole_numbers(dtype, shape) : fractions(dtype, shape));
  }

  Segments entries(Side& side, bool is_weighted, Grouping grouping = Grouping::kSortedIds) const {
    const View ids = side(Data(pattern.col, index_type));
    Segments given{side(pattern.row), ids, {}, {}, grouping, pattern.m()};
    if (is_weighted && combiner == Reduce::kSum) {
      given.value = side(whole_numbers(dtype, {pattern.entries()}, 1));
    }
    return given;
  }

  const Pattern& pattern;
  DType dtype;
  int64_t width;
  Reduce combiner;
  DType index_type;
};

void reduce_segments(Side& side, const SegmentWork& work, Grouping grouping) {
  const Segments entries = work.entries(side, true, grouping);
  side.keep(segment_reduce(side, entries, work.rows(side, work.pattern.n), work.combiner));
}

void spread_segments(Side& side, const SegmentWork& work) {
  const Segments entries = work.entries(side, true);
  side.keep(segment_grad(side, entries, work.rows(side, work.pattern.m()), work.combiner,
                         work.pattern.n));
}

void spread_to_named_rows(Side& side, const SegmentWork& work) {
  const Segments entries = work.entries(side, false);
  const SparseRows rows = segment_grad_rows(side, entries, work.rows(side, work.pattern.m()),
                                            work.combiner, work.pattern.n);
  side.keep(rows.values, rows.ids);
}

Ids with_some_negative(Ids ids) {
  for (size_t at = 4; at < ids.size(); at += 9) ids[at] = -1 - static_cast<int64_t>(at);
  return ids;
}

void reduce_unsorted(Side& side, const SegmentWork& work, Reduce reduce) {
  const View ids = side(Data(with_some_negative(work.pattern.col), work.index_type));
  const Segments entries{.index = ids, .grouping = Grouping::kIdsOrNone, .count = work.pattern.n};
  side.keep(segment_reduce(side, entries, work.rows(side, ids.size()), reduce));
}

void sum_weighted_rows(Side& side, const SegmentWork& work) {
  const View ids = side(Data(work.pattern.col, work.index_type));
  const View weights = side(whole_numbers(work.dtype, {ids.size()}, 1));
  const Segments entries{ids, {}, weights, {}, Grouping::kIds, work.pattern.n};
  side.keep(segment_reduce(side, entries, work.rows(side, ids.size()), Reduce::kSum));
}

void multiply_coo(Side& side, const SegmentWork& work, bool transposes) {
  const Pattern& pattern = work.pattern;
  Ids pairs;
  for (int64_t at = 0; at < pattern.entries(); ++at) {
    pairs.insert(pairs.end(), {pattern.row[at], pattern.col[at]});
  }
  const Segments matrix{
      .index = side(Data(pairs, work.index_type).reshaped({pattern.entries(), 2})),
      .value = side(whole_numbers(work.dtype, {pattern.entries()}, 1)),
      .grouping = transposes ? Grouping::kSwappedPairs : Grouping::kPairs,
      .count = transposes ? pattern.n : pattern.m()};
  const View dense = work.rows(side, transposes ? pattern.m() : pattern.n);
  side.keep(segment_reduce(side, matrix, dense, Reduce::kSum));
}

void compare_segments(Comparison& comparison, const SegmentWork& work, bool abuses) {
  const auto run = [&](std::string_view what, Comparison::Case body) {
    if (abuses) return comparison.run(work.name(what), work.pattern, body, work.match());
    comparison.run(work.name(what), body, work.match());
  };
  run("segment_reduce", [&](Side& side) { reduce_segments(side, work, Grouping::kSortedIds); });
  run("segment_grad", [&](Side& side) { spread_segments(side, work); });
  run("segment_grad_rows", [&](Side& side) { spread_to_named_rows(side, work); });
  if (work.combiner != Reduce::kSum) return;
  run("segment_reduce of ids", [&](Side& side) { reduce_segments(side, work, Grouping::kIds); });
  run("segment_reduce of weighted rows", [&](Side& side) { sum_weighted_rows(side, work); });
  run("segment_reduce to sums", [&](Side& side) { reduce_unsorted(side, work, Reduce::kSum); });
  run("segment_reduce to maxima", [&](Side& side) { reduce_unsorted(side, work, Reduce::kMax); });
  run("segment_reduce of pairs", [&](Side& side) { multiply_coo(side, work, false); });
  run("segment_reduce of unsorted pairs", [&](Side& side) {
    Pattern pattern = work.pattern;
    std::ranges::reverse(pattern.row);
    multiply_coo(side, {pattern, work.dtype, work.width, work.combiner, work.index_type}, false);
  });
  run("segment_reduce of swapped pairs", [&](Side& side) { multiply_coo(side, work, true); });
}

/// A half type's shares are not rounded to it. If they were, these rows would not give exactly 1.
void compare_shares(Comparison& comparison) {
  comparison.run("segment_grad with shares of 1/7", [](Side& side) {
    const Segments entries{side(Ids(7, 0)), side(Ids(7, 0)), {}, {}, Grouping::kIds};
    for (const DType dtype : kRowTypes) {
      if (dtype == DType::kFloat32) continue;
      side.keep(segment_grad(side, entries, side(fractions(dtype, {1, 64})), Reduce::kMean, 1));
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
    compare_segments(comparison, {pattern, DType::kFloat32, 4, Reduce::kSum, DType::kInt64}, true);
    compare_segments(comparison, {pattern, DType::kFloat64, 1, Reduce::kSqrtN, DType::kInt32},
                     true);
    compare_slices(comparison, pattern);
  }
  const Pattern pattern = Comparison::ordinary();
  for (const DType dtype : kFloatTypes) {
    for (const Reduce combiner : kCombiners) {
      for (const int64_t width : {0, 3, 40}) {
        compare_segments(comparison, {pattern, dtype, width, combiner, DType::kInt32}, false);
      }
    }
  }
  compare_shares(comparison);
}

}  // namespace sparsel::test

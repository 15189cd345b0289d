#include <cmath>

#include "comparison.h"
#include "gpu/runtime.h"
#include "sparsel/grouping.h"
#include "sparsel/messages.h"
#include "sparsel/sampling.h"
#include "sparsel/select.h"

namespace sparsel::test {
namespace {

constexpr std::array kReductions{Reduce::kSum, Reduce::kMean, Reduce::kMin, Reduce::kMax};

void multiply(Side& side, const Pattern& pattern, DType dtype, int64_t width, Reduce reduce,
              DType index_type = DType::kInt64) {
  const Csr csr = side(pattern, index_type);
  const Segments segments{csr.rowptr, csr.col, side(whole_numbers(dtype, {pattern.entries()}))};
  const View mat = side(whole_numbers(dtype, {pattern.n, width}, 1));
  if (reduce != Reduce::kMax) return side.keep(spmm(side, segments, mat, reduce));
  const Extremes extremes = spmm_with_arg(side, segments, mat, reduce);
  side.keep(extremes.out, extremes.arg);
}

void dot(Side& side, const Pattern& pattern, DType dtype, int64_t width) {
  const Csr csr = side(pattern);
  const View left = side(whole_numbers(dtype, {2, pattern.m(), width}));
  side.keep(sddmm(side, csr, left, side(whole_numbers(dtype, {2, pattern.n, width}, 1))));
}

Match match_of(Reduce reduce) { return reduce == Reduce::kMean ? Match::kRounded : Match::kExact; }

void compare_widths_and_dtypes(Comparison& comparison) {
  const Pattern pattern = Comparison::ordinary();
  for (const int64_t width : {0, 1, 2, 3, 4, 7, 16, 33, 64, 67, 132, 513}) {
    comparison.run(joined("spmm, width ", width), [&](Side& side) {
      multiply(side, pattern, DType::kFloat32, width, Reduce::kSum, DType::kInt32);
      multiply(side, pattern, DType::kBFloat16, width, Reduce::kMax);
    });
    comparison.run(joined("sddmm, width ", width),
                   [&](Side& side) { dot(side, pattern, DType::kFloat32, width); });
  }
  for (const DType dtype :
       {DType::kUInt8, DType::kInt8, DType::kInt16, DType::kInt32, DType::kInt64, DType::kFloat16,
        DType::kBFloat16, DType::kFloat32, DType::kFloat64}) {
    for (const int64_t width : {3, 8}) {
      for (const Reduce reduce : kReductions) {
        comparison.run(
            joined("spmm ", static_cast<int>(reduce), ", ", dtype, ", width ", width),
            [&](Side& side) { multiply(side, pattern, dtype, width, reduce); }, match_of(reduce));
      }
      if (dtype < DType::kFloat16) continue;
      comparison.run(joined("sddmm, ", dtype, ", width ", width),
                     [&](Side& side) { dot(side, pattern, dtype, width); });
    }
  }
}

void compare_products(Comparison& comparison, const Pattern& pattern) {
  const int64_t m = pattern.m();
  const int64_t n = pattern.n;
  const int64_t entries = pattern.entries();
  const Data value = whole_numbers(DType::kFloat32, {entries});
  for (const Reduce reduce : kReductions) {
    comparison.run(
        joined("spmm ", static_cast<int>(reduce)), pattern,
        [&](Side& side) { multiply(side, pattern, DType::kFloat32, 8, reduce); }, match_of(reduce));
  }
  const auto inexact = [&](Side& side) {
    const Csr csr = side(pattern, DType::kInt32);
    const Segments segments{csr.rowptr, csr.col, side(fractions(DType::kFloat64, {entries})),
                            side(random_ids(entries, entries))};
    side.keep(spmm(side, segments, side(fractions(DType::kFloat64, {2, n, 3})), Reduce::kSum));
  };
  comparison.run("spmm of fractions in another order", pattern, inexact, Match::kRounded);
  comparison.run("spmm of segments with NaN", pattern, [&](Side& side) {
    Data mat = value.reshaped({entries, 1});
    for (int64_t at = 1; at < entries; at += 30) mat.set(at, at % 4 == 1 ? NAN : -INFINITY);
    const Segments segments{side(pattern.rowptr)};
    side.keep(spmm(side, segments, side(mat), Reduce::kMax));
  });
  comparison.run("sddmm", pattern, [&](Side& side) { dot(side, pattern, DType::kFloat32, 8); });

  Ids winners = random_ids(m * 3, entries + 1);
  for (int64_t at = 0; at < m * 3; ++at) {
    const int64_t first = pattern.rowptr[at / 3];
    const int64_t length = pattern.rowptr[at / 3 + 1] - first;
    winners[at] = length == 0 ? entries : first + winners[at] % length;
  }
  const Data arg = Data(winners).reshaped({m, 3});
  const Data grad = whole_numbers(DType::kFloat32, {m, 3}, 1);
  comparison.run("extreme_value_grad", pattern, [&](Side& side) {
    const View mat = side(whole_numbers(DType::kFloat32, {n, 3}));
    side.keep(extreme_value_grad(side, side(pattern.col), side(arg), side(grad), mat));
  });
  comparison.run("extreme_mat_grad", pattern, [&](Side& side) {
    side.keep(extreme_mat_grad(side, side(pattern.col), side(value), side(arg), side(grad), n));
  });
  comparison.run(joined("extreme_mat_grad_by_column, ", entries, " entries"), [&](Side& side) {
    const View col = side(pattern.col);
    const GroupedIds columns = group_ids(side, col, n);
    const View won = side(arg);
    side.keep(side.is_gpu() ? extreme_mat_grad_by_column(side, {columns.ptr, columns.order}, {},
                                                         won, side(grad))
                            : extreme_mat_grad(side, col, {}, won, side(grad), n));
  });
  // The GPU mends the transpose of another matrix, and the CPU makes a new one.
  comparison.run(joined("refresh_grouping, ", entries, " entries"), [&](Side& side) {
    Ids old_rowptr(m + 1, entries);
    old_rowptr[0] = 0;
    const Csr old{side(old_rowptr), side(Ids(entries, 0))};
    const Csr now = side(pattern);
    const Carry positions{.positions = true};
    const CsrArrays kept = transpose(side, side.is_gpu() ? old : now, positions, n);
    if (side.is_gpu()) {
      const Array watch = side.allocate(DType::kInt64, {3});
      gpu::runtime::fill_zeros(watch.mutable_data(), 3 * sizeof(int64_t), side.stream());
      for (const Csr& matrix : {old, now, now}) {
        refresh_grouping(side, matrix.col, matrix.rowptr,
                         {kept.rowptr, kept.carried, kept.col, watch});
      }
    }
    side.keep(kept);
  });

  const Pattern other(random_ids(n, 4), n);
  const Data other_value = whole_numbers(DType::kFloat32, {other.entries()}, 1);
  comparison.run("spspmm", pattern, [&](Side& side) {
    const Factor a{side(pattern), side(value)};
    side.keep(spspmm(side, a, {side(other), side(other_value)}, n));
  });
  comparison.run("spspmm_sampled", pattern, [&](Side& side) {
    const Csr wanted = side(Pattern(Ids(m, 1), n));
    const Factor a{side(pattern), side(value)};
    side.keep(spspmm_sampled(side, wanted, a, {side(other), side(other_value)}, n));
  });
}

/// leak(source row + `other`) times a factor for each of two heads, plus one row for all.
Messages messages_of(Side& side, const Pattern& pattern, DType dtype, int64_t width,
                     int64_t other) {
  const int64_t entries = pattern.entries();
  const int64_t others = other == Messages::kOwnRow ? entries : pattern.m();
  return {.tables = {side(whole_numbers(dtype, {pattern.n, width})),
                     side(whole_numbers(dtype, {others, width}, 1)),
                     side(whole_numbers(dtype, {entries, 2}, 2)),
                     side(whole_numbers(dtype, {1, width}, 3))},
          .reads = {0, other, Messages::kOwnRow, Messages::kFirstRow},
          .ids = {side(Data(pattern.col, DType::kInt32))},
          .steps = {{Operation::kAdd, 0, 1},
                    {Operation::kLeak, 4, 4, 2},
                    {Operation::kMultiply, 5, 2},
                    {Operation::kAdd, 6, 3}},
          .entries = entries,
          .width = width};
}

void compare_messages(Comparison& comparison, const Pattern& pattern) {
  for (const auto& form : {std::pair{DType::kFloat32, 32}, std::pair{DType::kFloat64, 6}}) {
    const DType dtype = form.first;
    const int64_t width = form.second;
    for (const Reduce reduce : {Reduce::kSum, Reduce::kMin}) {
      const std::string name = joined("reduce_messages ", static_cast<int>(reduce), ", ", dtype);
      comparison.run(name, pattern, [&](Side& side) {
        const Messages messages = messages_of(side, pattern, dtype, width, Messages::kSegmentRow);
        side.keep(reduce_messages(side, side(pattern.rowptr), messages, reduce));
      });
    }
    comparison.run(joined("write_messages, ", dtype), pattern, [&](Side& side) {
      const Messages messages = messages_of(side, pattern, dtype, width, Messages::kOwnRow);
      side.keep(write_messages(side, messages, 2), write_messages(side, messages, width));
    });
  }
  comparison.run("select_edges", pattern, [&](Side& side) {
    const int64_t entries = pattern.entries();
    const View edges = side(Data(random_ids(2 * entries, 3)).reshaped({2, entries}));
    const View mask = side(Data(random_ids(entries, 2), DType::kBool));
    const SelectedEdges looped = select_edges(side, edges, {}, 3, true);
    side.keep(looped.edges, looped.positions, select_edges(side, edges, mask, 0, false).edges);
  });
}

void compare_structure(Comparison& comparison, const Pattern& pattern) {
  const int64_t m = pattern.m();
  const int64_t n = pattern.n;
  const int64_t entries = pattern.entries();
  const Data value = whole_numbers(DType::kFloat16, {entries});
  const Carry positions{.positions = true};
  const auto sorted = [&](Side& side) { return Coo{side(pattern.row), side(pattern.col)}; };
  const auto unsorted = [&](Side& side) { return Coo{side(pattern.col), side(pattern.row)}; };

  comparison.run("ind2ptr", pattern,
                 [&](Side& side) { side.keep(ind2ptr(side, side(pattern.row), m)); });
  comparison.run("ptr2ind", pattern,
                 [&](Side& side) { side.keep(ptr2ind(side, side(pattern.rowptr), entries)); });
  comparison.run("survey", pattern, [&](Side& side) {
    const Coo coo = sorted(side);
    side.keep(survey(side, coo.row, coo.col), survey(side, {}, coo.col));
  });
  comparison.run("sort_coo", pattern, [&](Side& side) {
    side.keep(sort_coo(side, unsorted(side), {side(value)}, n, m));
  });
  comparison.run("group_coo of 2^40 by 2^40", pattern, [&](Side& side) {
    const int64_t size = int64_t{1} << 40;
    const Groups groups = group_coo(side, unsorted(side), positions, size, size);
    side.keep(groups.row, groups.col, groups.ptr, groups.carried);
  });
  comparison.run("coalesce", pattern, [&](Side& side) {
    side.keep(coalesce(side, unsorted(side), side(value), n, m, Reduce::kSum));
  });
  for (const DType dtype : kIndexTypes) {
    comparison.run(joined("transpose, ", dtype), pattern, [&](Side& side) {
      side.keep(transpose(side, side(pattern, dtype), positions, n, dtype));
    });
  }
  comparison.run("select_rows", pattern, [&](Side& side) {
    side.keep(select_rows(side, side(pattern), {side(value)}, side(random_ids(m, m))));
  });
  comparison.run("filter_entries", pattern, [&](Side& side) {
    const View mask = side(Data(random_ids(entries, 2), DType::kBool));
    side.keep(filter_entries(side, sorted(side), positions, mask));
  });
  comparison.run("set_diag", pattern,
                 [&](Side& side) { side.keep(set_diag(side, side(pattern), positions, n, -1)); });
  comparison.run("non_diag_mask", pattern, [&](Side& side) {
    Ids beside = pattern.row;
    for (int64_t& id : beside) id += id % 2 == 0 ? 2 : 0;
    side.keep(non_diag_mask(side, {side(pattern.row), side(beside)}, m, m + 2, 1));
  });
  const auto walk = [&](Side& side) {
    Ids col = pattern.col;
    for (int64_t& id : col) id %= m;
    const Csr graph{side(pattern.rowptr), side(col)};
    side.keep(random_walk(side, graph, side(random_ids(m, m)), 6, 7));
  };
  // The CPU checks only the pointers that a walk meets.
  comparison.run("random_walk", pattern, walk, Match::kInOtherWords);
}

}  // namespace

void compare_graph_operators(Comparison& comparison) {
  compare_widths_and_dtypes(comparison);
  for (const Pattern& pattern : comparison.patterns()) {
    compare_products(comparison, pattern);
    compare_messages(comparison, pattern);
    compare_structure(comparison, pattern);
  }
}

}  // namespace sparsel::test

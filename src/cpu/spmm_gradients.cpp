// The gradients of spmm that are not themselves an spmm.
#include <algorithm>
#include <array>

#include "cpu/indices.h"
#include "cpu/kernels.h"
#include "cpu/operators.h"
#include "cpu/parallel.h"
#include "ops/shapes.h"
#include "ops/visit.h"

namespace sparsel::cpu {
namespace {

template <class T>
void fill_zeros(Context& context, Array& array) {
  parallel_ranges(context, array.size(), 16 * kGrain, [&](int64_t begin, int64_t end) {
    std::fill(array.mutable_data<T>() + begin, array.mutable_data<T>() + end, T{});
  });
}

/// Calls visit(entry, column, at) for the elements of `arg` that are not in an empty row.
template <class Visitor>
void for_each_winner(const View& arg, int64_t entries, int64_t row_start, int64_t first_column,
                     int64_t end_column, const Visitor& visit) {
  const auto* winners = arg.data<int64_t>();
  for (int64_t column = first_column; column < end_column; ++column) {
    const int64_t at = row_start + column;
    if (is_valid_id(winners[at], entries)) {
      visit(winners[at], column, at);
    } else if (winners[at] != entries) {
      fail_id("arg", at, winners[at], entries + 1);
    }
  }
}

}  // namespace

Array sddmm(Context& context, const Csr& pattern, const View& left, const View& right) {
  const DenseSizes sizes(right);
  const int64_t entries = pattern.col.size();
  check_pointers(context, "rowptr", pattern.rowptr, entries);
  Array out = context.allocate(right.dtype(), {entries});
  const DotKernel kernel = kernels().dot_kernel(right.dtype(), sizes.width);
  const int64_t grain = 8 * kGrain / (sizes.batches * sizes.width + 24);

  parallel_ranges(context, entries, grain, [&](int64_t begin, int64_t end) {
    std::array<int64_t, kBlock> rows;  // NOLINT(*-member-init): filled as far as it is read
    for (int64_t first = begin; first < end; first += kBlock) {
      const int64_t last = std::min(first + kBlock, end);
      check_id_range("col", pattern.col, first, last, sizes.rows);
      expand_rows(Indices(pattern.rowptr), first, last, rows.data());
      kernel({.left = {left.data(), pattern.rows(), sizes.width},
              .right = {right.data(), sizes.rows, sizes.width},
              .batches = sizes.width > 0 ? sizes.batches : 0,
              .left_ids = rows.data(),
              .right_ids = Indices(pattern.col).raw(),
              .first_entry = first,
              .entries = static_cast<int>(last - first),
              .all_entries = entries,
              .out = out.mutable_data<char>() + first * size_of(right.dtype())});
    }
  });
  return out;
}

Array extreme_value_grad(Context& context, const View& col, const View& arg, const View& grad,
                         const View& mat) {
  const DenseSizes sizes(grad);
  const int64_t n = mat.shape()[-2];
  check_ids(context, "col", col, n);
  Array out = context.allocate(grad.dtype(), col.shape());
  visit_dtype<float, double>(grad.dtype(), [&]<class T>(T) {
    fill_zeros<T>(context, out);
    if (grad.size() == 0) return;
    // An entry wins only in its own row, so threads that take different rows never meet.
    const int64_t grain = kGrain / (sizes.batches * sizes.width);
    parallel_ranges(context, sizes.rows, grain, [&](int64_t begin, int64_t end) {
      for (int64_t matrix = 0; matrix < sizes.batches; ++matrix) {
        const T* table = mat.data<T>() + matrix * n * sizes.width;
        for (int64_t row = begin; row < end; ++row) {
          for_each_winner(
              arg, col.size(), (matrix * sizes.rows + row) * sizes.width, 0, sizes.width,
              [&, width = sizes.width](int64_t entry, int64_t column, int64_t at) {
                out.mutable_data<T>()[entry] +=
                    table[col.data<int64_t>()[entry] * width + column] * grad.data<T>()[at];
              });
        }
      }
    });
  });
  return out;
}

Array extreme_mat_grad(Context& context, const View& col, const std::optional<View>& value,
                       const View& arg, const View& grad, int64_t n) {
  const DenseSizes sizes(grad);
  check_ids(context, "col", col, n);
  Array out = context.allocate(grad.dtype(), with_rows(grad, n));
  visit_dtype<float, double>(grad.dtype(), [&]<class T>(T) {
    fill_zeros<T>(context, out);
    if (grad.size() == 0) return;
    // Any row may add to any other, so threads take different columns, in whole cache lines.
    constexpr int64_t kLine = 64 / sizeof(T);
    const int64_t lines = ceil_div(sizes.width, kLine);
    const T* weights = value ? value->data<T>() : nullptr;
    const Chunks chunks(context, sizes.batches * lines, kGrain / (sizes.rows * kLine), 1);
    parallel_tasks(context, chunks.count(), [&](int64_t chunk, int) {
      for (int64_t matrix = chunks.begin(chunk) / lines; matrix * lines < chunks.end(chunk);
           ++matrix) {
        const auto column_of = [&](int64_t line) {
          return std::clamp<int64_t>((line - matrix * lines) * kLine, 0, sizes.width);
        };
        const int64_t first = column_of(chunks.begin(chunk));
        const int64_t last = column_of(chunks.end(chunk));
        T* table = out.mutable_data<T>() + matrix * n * sizes.width;
        for (int64_t row = 0; row < sizes.rows; ++row) {
          for_each_winner(arg, col.size(), (matrix * sizes.rows + row) * sizes.width, first, last,
                          [&, width = sizes.width](int64_t entry, int64_t column, int64_t at) {
                            const T weight = weights != nullptr ? weights[entry] : T{1};
                            table[col.data<int64_t>()[entry] * width + column] +=
                                weight * grad.data<T>()[at];
                          });
        }
      }
    });
  });
  return out;
}

}  // namespace sparsel::cpu

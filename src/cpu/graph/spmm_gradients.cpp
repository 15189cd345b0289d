// The gradients of spmm that are not themselves an spmm.
#include <algorithm>
#include <array>

#include "cpu/backend.h"
#include "cpu/indices.h"
#include "cpu/loops/scatter.h"
#include "cpu/parallel.h"
#include "cpu/simd_kernels.h"
#include "ops/shapes.h"
#include "ops/visit.h"

namespace sparsel::cpu {
namespace {

/// The elements of `arg` in some rows and columns of one matrix of the batch.
struct Winners {
  static constexpr int64_t kRowsAhead = 8;

  /// Calls visit(entry, column, place in `arg`) for each element that is not in an empty row.
  template <class Visitor>
  void for_each(Visitor visit) const {
    const Winners local = *this;  // Stores by the visitor cannot be thought to change a copy.
    for (int64_t row = local.first_row; row < local.end_row; ++row) {
      if (row + kRowsAhead < local.end_row) {
        const int64_t* ahead = local.arg + (row + kRowsAhead) * local.width + local.first_column;
        __builtin_prefetch(ahead);
        __builtin_prefetch(ahead + local.columns - 1);
      }
      for (int64_t column = 0, at = row * local.width + local.first_column; column < local.columns;
           ++column, ++at) {
        const int64_t entry = local.arg[at];
        if (is_valid_id(entry, local.entries)) {
          visit(entry, column, at);
        } else if (entry != local.entries) {
          fail_id("arg", at, entry, entries + 1);
        }
      }
    }
  }

  const int64_t* arg;
  int64_t entries;
  int64_t width;
  int64_t first_row;
  int64_t end_row;
  int64_t first_column;
  int64_t columns;
};

template <class T>
Array value_grad(Context& context, const View& col, const View& arg, const View& grad,
                 const View& mat) {
  const DenseSizes sizes(grad);
  const int64_t width = sizes.width;
  const int64_t n = mat.shape()[-2];
  const auto* ids = col.data<int64_t>();
  const T* grads = grad.data<T>();
  Array out = allocate<T>(context, col.size());
  T* sums = out.mutable_data<T>();
  parallel_ranges(context, col.size(), 16 * kGrain,
                  [=](int64_t begin, int64_t end) { std::fill(sums + begin, sums + end, T{}); });
  if (grad.size() == 0) return out;

  // An entry wins only in its own row, so threads that take different rows never meet.
  parallel_ranges(
      context, sizes.rows, kGrain / (sizes.batches * width), [&](int64_t begin, int64_t end) {
        for (int64_t matrix = 0; matrix < sizes.batches; ++matrix) {
          const T* table = mat.data<T>() + matrix * n * width;
          const int64_t offset = matrix * sizes.rows;
          Winners{arg.data<int64_t>(), col.size(), width, offset + begin, offset + end, 0, width}
              .for_each([=](int64_t entry, int64_t column, int64_t at) {
                sums[entry] += table[confined(ids[entry], n) * width + column] * grads[at];
              });
        }
      });
  return out;
}

/// Any row may add to any other, so threads take different columns. Each adds into a narrow table
/// of its own, which stays in its cache and shares no line with another thread's.
template <class T>
Array mat_grad(Context& context, const View& col, const T* weights, const View& arg,
               const View& grad, int64_t n) {
  const DenseSizes sizes(grad);
  Array out = context.allocate(grad.dtype(), with_rows(grad, n));
  if (out.size() == 0) return out;
  const auto* ids = col.data<int64_t>();
  const T* grads = grad.data<T>();
  const int64_t strip =
      std::clamp<int64_t>(ceil_div(sizes.width, context.threads()), 1, 64 / sizeof(T));
  const int64_t strips = ceil_div(sizes.width, strip);
  Scratch<T> tables(context, worker_count(context, sizes.batches * strips) * n * strip);

  parallel_tasks(context, sizes.batches * strips, [&](int64_t task, int worker) {
    const int64_t matrix = task / strips;
    const int64_t first = task % strips * strip;
    const int64_t columns = std::min(strip, sizes.width - first);
    T* table = tables.data() + worker * n * strip;
    std::fill_n(table, n * strip, T{});
    Winners{arg.data<int64_t>(),       col.size(), sizes.width, matrix * sizes.rows,
            (matrix + 1) * sizes.rows, first,      columns}
        .for_each([=](int64_t entry, int64_t column, int64_t at) {
          table[confined(ids[entry], n) * strip + column] +=
              (weights != nullptr ? weights[entry] : 1) * grads[at];
        });
    T* result = out.mutable_data<T>() + matrix * n * sizes.width + first;
    for (int64_t row = 0; row < n; ++row)
      std::copy_n(table + row * strip, columns, result + row * sizes.width);
  });
  return out;
}

/// A mean's weights are the values over their rows' lengths, and so its dots are divided too.
template <class T>
ProductGrads product_grads(Context& context, const Csr& pattern, std::optional<View> weights,
                           const View& grad, const std::optional<View>& mat, int64_t n,
                           bool is_mean) {
  const int64_t entries = pattern.col.size();
  const Indices ptr(pattern.rowptr);
  Array row_of = allocate<int64_t>(context, entries);
  auto* rows = row_of.mutable_data<int64_t>();
  parallel_ranges(context, entries, 4 * kGrain,
                  [&](int64_t begin, int64_t end) { expand_rows(ptr, begin, end, rows + begin); });
  const auto divide = [&](const T* numbers, T* out) {
    parallel_ranges(context, entries, 2 * kGrain, [=](int64_t begin, int64_t end) {
      for (int64_t at = begin; at < end; ++at) {
        const auto length = static_cast<uint64_t>(ptr[rows[at] + 1]) - ptr[rows[at]];
        out[at] =
            (numbers != nullptr ? numbers[at] : 1) / static_cast<T>(static_cast<int32_t>(length));
      }
    });
  };

  std::optional<Array> shares;
  if (is_mean) {
    shares = allocate<T>(context, entries);
    divide(weights ? weights->data<T>() : nullptr, shares->mutable_data<T>());
    weights = *shares;
  }
  Array dots = allocate<T>(context, mat ? entries : 0);
  if (grad.shape()[1] == 0) std::fill_n(dots.mutable_data<T>(), dots.size(), T{0});
  Array sums =
      scatter(context, entries, {"col", &pattern.col, n}, {"rows", &row_of, pattern.rows()},
              weights, grad, mat ? Dots{mat->data(), dots.mutable_data()} : Dots{});
  if (is_mean && mat) divide(dots.data<T>(), dots.mutable_data<T>());
  return {std::move(dots), std::move(sums)};
}

}  // namespace

ProductGrads spmm_grads(Context& context, const Csr& pattern, const std::optional<View>& value,
                        const View& grad, const std::optional<View>& mat, int64_t n,
                        Reduce reduce) {
  check_pointers(context, "rowptr", pattern.rowptr, pattern.col.size());
  return visit_dtype<float, double>(grad.dtype(), [&]<class T>(T) {
    return product_grads<T>(context, pattern, value, grad, mat, n, reduce == Reduce::kMean);
  });
}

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
  check_ids(context, "col", col, mat.shape()[-2]);
  return visit_dtype<float, double>(
      grad.dtype(), [&]<class T>(T) { return value_grad<T>(context, col, arg, grad, mat); });
}

Array extreme_mat_grad(Context& context, const View& col, const std::optional<View>& value,
                       const View& arg, const View& grad, int64_t n) {
  check_ids(context, "col", col, n);
  return visit_dtype<float, double>(grad.dtype(), [&]<class T>(T) {
    return mat_grad(context, col, value ? value->data<T>() : nullptr, arg, grad, n);
  });
}

const Provides<sparsel::spmm_grads, spmm_grads> kSpmmGrads;
const Provides<sparsel::sddmm, sddmm> kSddmm;
const Provides<sparsel::extreme_value_grad, extreme_value_grad> kExtremeValueGrad;
const Provides<sparsel::extreme_mat_grad, extreme_mat_grad> kExtremeMatGrad;

}  // namespace sparsel::cpu

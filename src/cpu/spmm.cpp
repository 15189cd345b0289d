// Deals rows out to threads, and feeds them in batches to the gather-and-reduce kernel.
#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "cpu/indices.h"
#include "cpu/kernels.h"
#include "cpu/operators.h"
#include "cpu/parallel.h"
#include "cpu/simd/elements.h"
#include "ops/shapes.h"
#include "ops/visit.h"

namespace sparsel::cpu {
namespace {

/// A row with more than kBlock entries. Each of its blocks gives a partial result.
struct LongRow {
  int64_t row;
  int64_t first_block;
  int64_t blocks;
};

std::vector<LongRow> find_long_rows(const Indices& rowptr) {
  std::vector<LongRow> found;
  int64_t total_blocks = 0;
  for (int64_t row = 0; row + 1 < rowptr.size();) {
    // If a stretch of rows is short in total, none of them is long.
    const int64_t stretch_end = std::min(row + 32, rowptr.size() - 1);
    if (rowptr[stretch_end] - rowptr[row] <= kBlock) row = stretch_end;
    for (; row < stretch_end; ++row) {
      const int64_t blocks = ceil_div(rowptr[row + 1] - rowptr[row], kBlock);
      if (blocks <= 1) continue;
      found.push_back({row, total_blocks, blocks});
      total_blocks += blocks;
    }
  }
  return found;
}

/// Folds the partial results of a long row, in block order, into the first, and stores that.
template <class T>
void combine_blocks(Reduce reduce, int64_t length, int64_t width, Accumulator<T>* partials,
                    int64_t* partial_args, T* out, int64_t* arg) {
  using Scalar = Accumulator<T>;
  const bool is_sum = reduce == Reduce::kSum || reduce == Reduce::kMean;
  for (int64_t block = 1; block < ceil_div(length, kBlock); ++block) {
    for (int64_t column = 0, at = block * width; column < width; ++column, ++at) {
      Scalar& total = partials[column];
      const Scalar part = partials[at];
      if (is_sum) {
        total = common::add<Scalar, 1>(total, part);
      } else if ((reduce == Reduce::kMax ? part > total : part < total) ||
                 (std::isnan(part) && !std::isnan(total))) {
        total = part;
        if (arg != nullptr) partial_args[column] = partial_args[at];
      }
    }
  }
  const auto divisor = static_cast<Scalar>(reduce == Reduce::kMean ? length : 1);
  for (int64_t column = 0; column < width; ++column) {
    common::store<1>(out + column, partials[column] / divisor);
  }
  if (arg != nullptr) std::copy_n(partial_args, width, arg);
}

/// One product. Tasks are ranges of a path that takes one step for each entry and a few for each
/// row. A short row belongs to the task in which it starts, and so does each block of a long row.
class Product {
 public:
  Product(Context& context, const Segments& segments, const View& mat, Reduce reduce, bool with_arg,
          std::vector<LongRow> long_rows)
      : segments_(segments),
        mat_(mat),
        rowptr_(segments.rowptr),
        sizes_(mat),
        reduce_(reduce),
        with_arg_(with_arg),
        element_bytes_(size_of(mat.dtype())),
        partial_bytes_(visit_number(
            mat.dtype(), [](auto zero) { return int64_t{sizeof(Accumulator<decltype(zero)>)}; })),
        kernel_(kernels().reduce_kernel(mat.dtype(), reduce, with_arg, sizes_.width)),
        long_rows_(std::move(long_rows)),
        blocks_(long_rows_.empty() ? 0 : long_rows_.back().first_block + long_rows_.back().blocks),
        result_{context.allocate(mat.dtype(), with_rows(mat, segments.rows())),
                context.allocate(DType::kInt64,
                                 with_arg ? with_rows(mat, segments.rows()) : Shape{0})} {
    if (blocks_ == 0) return;
    const int64_t elements = sizes_.batches * blocks_ * sizes_.width;
    partials_.emplace(context, elements * partial_bytes_);
    partial_args_.emplace(context, with_arg ? elements : 0);
  }

  Extremes run(Context& context) && {
    const int64_t path = step_of_row(segments_.rows());
    const int64_t grain = 8 * kGrain / (sizes_.width + 12);
    parallel_ranges(context, sizes_.batches * path, grain, [&](int64_t begin, int64_t end) {
      for (int64_t matrix = begin / path; matrix * path < end; ++matrix) {
        walk(matrix, std::max<int64_t>(begin - matrix * path, 0),
             std::min(end - matrix * path, path));
      }
    });
    const auto count = static_cast<int64_t>(long_rows_.size());
    parallel_ranges(context, sizes_.batches * count, grain, [&](int64_t begin, int64_t end) {
      for (int64_t at = begin; at < end; ++at) finish(at / count, long_rows_[at % count]);
    });
    return std::move(result_);
  }

 private:
  static constexpr int64_t kStepsPerRow = 2;  // Writing a row costs about as much as reading two.

  int64_t step_of_row(int64_t row) const { return rowptr_[row] + kStepsPerRow * row; }
  int64_t length_of(int64_t row) const { return rowptr_[row + 1] - rowptr_[row]; }

  int64_t first_row_from(int64_t step) const {
    return partition_point(segments_.rows(), [&](int64_t row) { return step_of_row(row) < step; });
  }

  void walk(int64_t matrix, int64_t first_step, int64_t end_step) {
    const Gather gather = gather_from(matrix);
    const int64_t end_row = first_row_from(end_step);
    int64_t row = first_row_from(first_step);
    if (row > 0 && length_of(row - 1) > kBlock) --row;
    while (row < end_row) {
      if (length_of(row) > kBlock) {
        reduce_blocks(gather, matrix, row++, first_step, end_step);
      } else {
        row += reduce_short_rows(gather, matrix, row, end_row);
      }
    }
  }

  /// Reduces as many rows as fit in one batch, and returns how many that were.
  int reduce_short_rows(const Gather& gather, int64_t matrix, int64_t first_row, int64_t end_row) {
    const int64_t first_entry = rowptr_[first_row];
    const int64_t most = std::min<int64_t>(end_row - first_row, kBlock);
    const auto rows = static_cast<int>(partition_point(
        most, [&](int64_t row) { return rowptr_[first_row + row + 1] - first_entry <= kBlock; }));
    std::array<int32_t, kBlock + 1> bounds;  // NOLINT(*-member-init): filled as far as it is read
    for (int row = 0; row <= rows; ++row) {
      bounds[row] = static_cast<int32_t>(rowptr_[first_row + row] - first_entry);
    }
    const int64_t at = (matrix * segments_.rows() + first_row) * sizes_.width;
    run_kernel(gather, {.first_entry = first_entry,
                        .bounds = bounds.data(),
                        .rows = rows,
                        .partial = false,
                        .out = result_.out.mutable_data<char>() + at * element_bytes_,
                        .arg = with_arg_ ? result_.arg.mutable_data<int64_t>() + at : nullptr});
    return rows;
  }

  void reduce_blocks(const Gather& gather, int64_t matrix, int64_t row, int64_t first_step,
                     int64_t end_step) {
    const LongRow& long_row =
        *std::partition_point(long_rows_.begin(), long_rows_.end(),
                              [&](const LongRow& other) { return other.row < row; });
    const auto block_from = [&](int64_t step) {
      return std::clamp<int64_t>(ceil_div(step - step_of_row(row), kBlock), 0, long_row.blocks);
    };
    for (int64_t block = block_from(first_step); block < block_from(end_step); ++block) {
      const int64_t length = std::min<int64_t>(length_of(row) - block * kBlock, kBlock);
      const std::array<int32_t, 2> bounds{0, static_cast<int32_t>(length)};
      const int64_t at = (matrix * blocks_ + long_row.first_block + block) * sizes_.width;
      run_kernel(gather, {.first_entry = rowptr_[row] + block * kBlock,
                          .bounds = bounds.data(),
                          .rows = 1,
                          .partial = true,
                          .out = partials_->data() + at * partial_bytes_,
                          .arg = with_arg_ ? partial_args_->data() + at : nullptr});
    }
  }

  void finish(int64_t matrix, const LongRow& long_row) {
    const int64_t from = (matrix * blocks_ + long_row.first_block) * sizes_.width;
    const int64_t to = (matrix * segments_.rows() + long_row.row) * sizes_.width;
    visit_number(mat_.dtype(), [&]<class T>(T) {
      combine_blocks(reduce_, length_of(long_row.row), sizes_.width,
                     reinterpret_cast<Accumulator<T>*>(partials_->data()) + from,
                     with_arg_ ? partial_args_->data() + from : nullptr,
                     result_.out.mutable_data<T>() + to,
                     with_arg_ ? result_.arg.mutable_data<int64_t>() + to : nullptr);
    });
  }

  Gather gather_from(int64_t matrix) const {
    const auto raw = [](const std::optional<View>& view) {
      return view ? Indices(*view).raw() : RawIndices{};
    };
    const int64_t matrix_bytes = sizes_.rows * sizes_.width * element_bytes_;
    return {.table = {mat_.data<char>() + matrix * matrix_bytes, sizes_.rows, sizes_.width},
            .ids = raw(segments_.col),
            .weights = segments_.value ? segments_.value->data() : nullptr,
            .weight_order = raw(segments_.order),
            .entries = entry_count(segments_, mat_),
            .reduce = reduce_};
  }

  void run_kernel(const Gather& gather, const RowBatch& batch) const {
    if (kernel_(gather, batch)) return;
    const int64_t end = batch.first_entry + batch.bounds[batch.rows];
    if (segments_.col) check_id_range("col", *segments_.col, batch.first_entry, end, sizes_.rows);
    if (segments_.order) {
      check_id_range("order", *segments_.order, batch.first_entry, end, gather.entries);
    }
    fail("the indices changed while they were being read");
  }

  const Segments& segments_;
  const View& mat_;
  Indices rowptr_;
  DenseSizes sizes_;
  Reduce reduce_;
  bool with_arg_;
  int64_t element_bytes_;
  int64_t partial_bytes_;
  ReduceKernel kernel_;
  std::vector<LongRow> long_rows_;
  int64_t blocks_;
  Extremes result_;
  std::optional<Scratch<char>> partials_;
  std::optional<Scratch<int64_t>> partial_args_;
};

}  // namespace

Extremes spmm(Context& context, const Segments& segments, const View& mat, Reduce reduce,
              bool with_arg) {
  const int64_t length_bits =
      check_pointers(context, "rowptr", segments.rowptr, entry_count(segments, mat));
  if (const Shape shape = with_rows(mat, segments.rows()); shape.elements() == 0) {
    if (segments.col) check_ids(context, "col", *segments.col, mat.shape()[-2]);
    return {context.allocate(mat.dtype(), shape), context.allocate(DType::kInt64, shape)};
  }
  auto long_rows =
      length_bits < kBlock ? std::vector<LongRow>{} : find_long_rows(Indices(segments.rowptr));
  return Product(context, segments, mat, reduce, with_arg, std::move(long_rows)).run(context);
}

}  // namespace sparsel::cpu

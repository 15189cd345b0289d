// Cuts rows of very uneven length into tasks, and tasks into batches for a gather-and-reduce
// kernel.
#pragma once

#include <vector>

#include "cpu/indices.h"
#include "cpu/simd_kernels.h"

namespace sparsel::cpu {

/// A row with more than kBlock entries. Each of its blocks gives a partial result.
struct LongRow {
  int64_t row;
  int64_t first_entry;
  int64_t length;
  int64_t first_block;
  int64_t blocks;
};

/// Tasks are ranges of a path that takes one step for each entry and a few for each row. A short
/// row belongs to the task in which it starts, and so does each block of a long row.
class RowWalk {
 public:
  /// visit(batch, place) must set where the batch's results go. `place` is its first row or, for a
  /// partial batch, its number among the blocks of all long rows.
  using Visit = FunctionRef<void(RowBatch&, int64_t)>;

  /// `ptr` has been checked to end at `entries`. `length_bits` is what check_pointers returns, or
  /// more. If `ptr` changes, batches still lie within the entries, or the walk throws.
  RowWalk(const View& ptr, int64_t entries, int64_t length_bits);

  /// How many steps make a task worth its while, for rows of this width.
  static int64_t grain(int64_t width);

  int64_t rows() const { return ptr_.size() - 1; }
  int64_t steps() const { return entries_ + kStepsPerRow * rows(); }
  int64_t step_of_row(int64_t row) const { return entry_of(row) + kStepsPerRow * row; }
  const std::vector<LongRow>& long_rows() const { return long_rows_; }
  int64_t blocks() const { return blocks_; }

  /// Visits what these steps hold of the rows [first_row, end_row).
  void walk(int64_t first_step, int64_t end_step, int64_t first_row, int64_t end_row,
            Visit visit) const;

 private:
  static constexpr int64_t kStepsPerRow = 2;  // Writing a row costs about as much as reading two.

  int64_t entry_of(int64_t row) const { return confined(ptr_[row], entries_ + 1); }
  int64_t length_of(int64_t row) const { return entry_of(row + 1) - entry_of(row); }
  void find_long_rows();
  int64_t first_row_from(int64_t step) const;
  int visit_short_rows(int64_t first_row, int64_t end_row, Visit visit) const;
  void visit_blocks(int64_t row, int64_t first_step, int64_t end_step, Visit visit) const;

  Indices ptr_;
  int64_t entries_;
  std::vector<LongRow> long_rows_;
  int64_t blocks_ = 0;
};

}  // namespace sparsel::cpu

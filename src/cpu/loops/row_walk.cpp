#include "cpu/loops/row_walk.h"

#include <algorithm>
#include <array>

#include "cpu/parallel.h"
#include "ops/shapes.h"

namespace sparsel::cpu {

RowWalk::RowWalk(const View& ptr, int64_t entries, int64_t length_bits)
    : ptr_(ptr), entries_(entries) {
  if (length_bits >= kBlock) find_long_rows();
}

int64_t RowWalk::grain(int64_t width) { return 8 * kGrain / (width + 12); }

void RowWalk::find_long_rows() {
  for (int64_t row = 0; row < rows();) {
    // If a stretch of rows is short in total, none of them is long.
    const int64_t stretch_end = std::min(row + 32, rows());
    if (entry_of(stretch_end) - entry_of(row) <= kBlock) row = stretch_end;
    for (; row < stretch_end; ++row) {
      const int64_t first = entry_of(row);
      const int64_t length = entry_of(row + 1) - first;
      const int64_t blocks = ceil_div(length, kBlock);
      if (blocks <= 1) continue;
      long_rows_.push_back({row, first, length, blocks_, blocks});
      blocks_ += blocks;
    }
  }
}

int64_t RowWalk::first_row_from(int64_t step) const {
  return partition_point(rows(), [&](int64_t row) { return step_of_row(row) < step; });
}

void RowWalk::walk(int64_t first_step, int64_t end_step, int64_t first_row, int64_t end_row,
                   Visit visit) const {
  end_row = std::min(end_row, first_row_from(end_step));
  int64_t row = std::max(first_row, first_row_from(first_step));
  if (row > first_row && row <= end_row && length_of(row - 1) > kBlock) --row;
  while (row < end_row) {
    if (length_of(row) > kBlock) {
      visit_blocks(row++, first_step, end_step, visit);
    } else {
      row += visit_short_rows(row, end_row, visit);
    }
  }
}

/// Visits as many rows as fit in one batch, and returns how many that were.
int RowWalk::visit_short_rows(int64_t first_row, int64_t end_row, Visit visit) const {
  const Indices ptr = ptr_;
  const int64_t first_entry = entry_of(first_row);
  const int64_t most = std::min<int64_t>(end_row - first_row, kBlock);
  const auto count = static_cast<int>(partition_point(
      most, [&](int64_t row) { return ptr[first_row + row + 1] <= first_entry + kBlock; }));
  std::array<int32_t, kBlock + 1> bounds;  // NOLINT(*-member-init): filled as far as it is read
  const bool ascends = kernels().stage_bounds(ptr_.raw(), first_row, count, bounds.data());
  if (count == 0 || !ascends || bounds[count] > std::min<int64_t>(kBlock, entries_ - first_entry)) {
    fail_changed();
  }
  RowBatch batch{first_entry, bounds.data(), count, false, nullptr, nullptr};
  visit(batch, first_row);
  return count;
}

void RowWalk::visit_blocks(int64_t row, int64_t first_step, int64_t end_step, Visit visit) const {
  const auto long_row = std::partition_point(long_rows_.begin(), long_rows_.end(),
                                             [&](const LongRow& other) { return other.row < row; });
  if (long_row == long_rows_.end() || long_row->row != row) fail_changed();
  const auto block_from = [&](int64_t step) {
    return std::clamp<int64_t>(ceil_div(step - step_of_row(row), kBlock), 0, long_row->blocks);
  };
  for (int64_t block = block_from(first_step); block < block_from(end_step); ++block) {
    const int64_t length = std::min<int64_t>(long_row->length - block * kBlock, kBlock);
    const std::array<int32_t, 2> bounds{0, static_cast<int32_t>(length)};
    RowBatch batch{
        long_row->first_entry + block * kBlock, bounds.data(), 1, true, nullptr, nullptr};
    visit(batch, long_row->first_block + block);
  }
}

}  // namespace sparsel::cpu

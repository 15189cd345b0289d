// Offsets may pass the end of a jagged array where padding cuts their rows off anyway.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "cpu/indices.h"

namespace sparsel::cpu {

/// Checked levels of offsets, with the last held within the `rows` of the jagged array. That moves
/// no row that padding keeps, unless keeps_missing_row().
class FittedLevels {
 public:
  FittedLevels(Context& context, std::span<const View> offsets,
               std::span<const int64_t> max_lengths, int64_t rows)
      : levels_(offsets) {
    const Indices leaves(offsets.back());
    if (leaves[leaves.size() - 1] <= rows) return;
    keeps_missing_row_ = reaches(offsets, max_lengths, 0, offsets[0].size() - 1, rows);
    clamped_.emplace(context.allocate(DType::kInt64, {leaves.size()}));
    auto* clamped = clamped_->mutable_data<int64_t>();
    for (int64_t at = 0; at < leaves.size(); ++at) clamped[at] = std::min(leaves[at], rows);
    copies_.assign(offsets.begin(), offsets.end());
    copies_.back() = *clamped_;
    levels_ = copies_;
  }

  std::span<const View> levels() const { return levels_; }
  bool keeps_missing_row() const { return keeps_missing_row_; }

 private:
  /// Whether a row from `rows` on is kept under the nodes [begin, end) of the first level.
  static bool reaches(std::span<const View> offsets, std::span<const int64_t> max_lengths,
                      int64_t begin, int64_t end, int64_t rows) {
    if (offsets.empty()) return begin < end && end > rows;
    const Indices ptr(offsets[0]);
    for (int64_t node = std::max<int64_t>(begin, 0); node < std::min(end, ptr.size() - 1); ++node) {
      const int64_t first = ptr[node];
      const int64_t kept = std::min(ptr[node + 1] - first, max_lengths[0]);
      if (reaches(offsets.subspan(1), max_lengths.subspan(1), first, first + kept, rows)) {
        return true;
      }
    }
    return false;
  }

  std::span<const View> levels_;
  std::vector<View> copies_;
  std::optional<Array> clamped_;
  bool keeps_missing_row_ = false;
};

}  // namespace sparsel::cpu

#pragma once

#include <algorithm>
#include <initializer_list>
#include <vector>

#include "sparsel/spspmm.h"

namespace sparsel::cpu {

/// Renumbers columns in order when there are far more columns than entries, as a dense row over all
/// of them would cost more than the product, or not fit at all.
class UsedColumns {
 public:
  UsedColumns(int64_t n, std::initializer_list<const View*> cols) : count_(n) {
    int64_t entries = 0;
    for (const View* col : cols) entries += col->size();
    if (n / 16 <= entries + 256) return;
    renumbered_ = true;
    for (const View* col : cols) {
      originals_.insert(originals_.end(), col->data<int64_t>(), col->data<int64_t>() + col->size());
    }
    std::sort(originals_.begin(), originals_.end());
    originals_.erase(std::unique(originals_.begin(), originals_.end()), originals_.end());
    count_ = static_cast<int64_t>(originals_.size());
  }

  int64_t count() const { return count_; }

  /// The same factor with the new numbers. It is valid while this object lives.
  Factor renumber(Factor factor) {
    if (!renumbered_) return factor;
    const auto* col = factor.pattern.col.data<int64_t>();
    std::vector<int64_t>& numbers = numbers_.emplace_back(col, col + factor.pattern.col.size());
    for (int64_t& id : numbers) {
      id = std::lower_bound(originals_.begin(), originals_.end(), id) - originals_.begin();
    }
    factor.pattern.col = numbers;
    return factor;
  }

  void restore(Array& col) const {
    auto* ids = col.mutable_data<int64_t>();
    for (int64_t at = 0; renumbered_ && at < col.size(); ++at) ids[at] = originals_[ids[at]];
  }

 private:
  int64_t count_;
  bool renumbered_ = false;
  std::vector<int64_t> originals_;
  std::vector<std::vector<int64_t>> numbers_;
};

}  // namespace sparsel::cpu

// Splits whole rows between tasks.
#pragma once

#include <algorithm>

#include "cpu/parallel.h"
#include "cpu/sampling/id_list.h"

namespace sparsel::cpu {

/// Ranges of rows with nearly equal shares of the entries that `pointers` delimits.
class RowChunks {
 public:
  RowChunks(const Context& context, Ids pointers, int64_t grain)
      : starts_(pointers.first(pointers.size() - 1)), entries_(context, pointers.back(), grain) {}

  int64_t count() const { return entries_.count(); }

  int64_t begin(int64_t chunk) const {
    if (chunk == count()) return std::ssize(starts_);
    return std::lower_bound(starts_.begin(), starts_.end(), entries_.begin(chunk)) -
           starts_.begin();
  }

  int64_t end(int64_t chunk) const { return begin(chunk + 1); }

 private:
  Ids starts_;
  Chunks entries_;
};

}  // namespace sparsel::cpu

// The repair of bags, as back ends and front ends share it.
#pragma once

#include <algorithm>

#include "sparsel/bounds.h"

namespace sparsel {

/// bounds_check_indices with `repair`, for callers that must not wait for a GPU.
///
/// The number of faults goes to the first element of the int64 `count`, and 0 to the others. On a
/// GPU the result is that of an earlier call with a `count`, if no result has told of it yet.
/// Without `count`, it may be empty whatever was repaired.
SPARSEL_EXPORT BoundsFaults repair_bounds(Context& context, const View& rows_per_table,
                                          const MutableView& indices, const MutableView& offsets,
                                          const std::optional<View>& b_offsets,
                                          const std::optional<MutableView>& count);

/// Returns the number of faults.
template <class T>
constexpr int64_t repair_offsets(T* offsets, int64_t bags, T ids) {
  int64_t faults = offsets[bags] != ids ? 1 : 0;
  offsets[bags] = ids;
  for (int64_t bag = 0; bag < bags; ++bag) {
    if (0 <= offsets[bag] && offsets[bag] <= offsets[bag + 1] && offsets[bag + 1] <= ids) continue;
    offsets[bag] = std::clamp<T>(offsets[bag], 0, ids);
    offsets[bag + 1] = std::clamp(offsets[bag + 1], offsets[bag], ids);
    ++faults;
  }
  return faults;
}

}  // namespace sparsel

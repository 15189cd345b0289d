// Checks, or repairs, the bags of an embedding lookup.
#pragma once

#include <optional>
#include <string>

#include "sparsel/context.h"

namespace sparsel {

struct BoundsFaults {
  int64_t count = 0;  ///< One for each bad id and each bad bag, and one for a wrong last offset.
  std::string first;  ///< For example "indices[3] is 9, outside [0, 5)".
};

/// Table t owns an equal share of the bags, or those from B_offsets[t] to before B_offsets[t + 1].
/// Its ids must be below rows_per_table[t], or be -1, which stands for a pruned row. Offsets must
/// ascend to the number of ids. All are int32 or int64.
///
/// Without `repair` the first fault is thrown. With it, bad ids become 0, the last offset becomes
/// the number of ids, and each other offset is clamped between the one before it and that. On a GPU
/// the repair waits for its result.
SPARSEL_EXPORT BoundsFaults bounds_check_indices(Context& context, const View& rows_per_table,
                                                 const MutableView& indices,
                                                 const MutableView& offsets, bool repair,
                                                 const std::optional<View>& b_offsets = {});

}  // namespace sparsel

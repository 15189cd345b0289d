// Sorts entries by the segment that each names.
#pragma once

#include "sparsel/context.h"

namespace sparsel {

/// Segment s holds the entries order[ptr[s]] to order[ptr[s + 1] - 1], which ascend.
struct GroupedIds {
  Array ptr;    ///< int64
  Array order;  ///< int32
};

/// `ids` is a vector of int32 or int64 in [0, count). Both number fewer than 2^31.
///
///   ids [2, 0, 2], count 3  ->  ptr [0, 1, 1, 3], order [1, 0, 2]
SPARSEL_EXPORT GroupedIds group_ids(Context& context, const View& ids, int64_t count);

}  // namespace sparsel

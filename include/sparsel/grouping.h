// Sorts entries by the segment that each names.
#pragma once

#include <optional>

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

/// What group_ids gave, or the positions that transpose did, for use in later calls.
struct KeptGrouping {
  MutableView ptr;
  MutableView order;
  /// Of a transpose: the row of each entry in `order`.
  std::optional<MutableView> row;
  /// Three int64 that start as zeros. The last counts the changes that were found.
  MutableView watch;
};

/// Groups the ids anew, if they or `rowptr` have changed since the last call with this `watch`. The
/// first call only notes them. A GPU decides that without the host, but is then far slower than
/// group_ids. The CPU has no such kernel, as it has `fingerprint`.
SPARSEL_EXPORT void refresh_grouping(Context& context, const View& ids,
                                     const std::optional<View>& rowptr, const KeptGrouping& kept);

}  // namespace sparsel

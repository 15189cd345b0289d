// The kernels of sparsel/segments.h get no pointers, a flat `index` or pairs, and a matrix.
#pragma once

#include "sparsel/segments.h"

namespace sparsel {

inline bool has_pairs(const Segments& segments) { return segments.grouping >= Grouping::kPairs; }

/// The column of the pairs that holds the segments. The other holds `col`.
inline int segment_column(const Segments& pairs) {
  return pairs.grouping == Grouping::kPairs ? 0 : 1;
}

}  // namespace sparsel

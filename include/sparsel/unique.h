// The distinct ids of a vector.
#pragma once

#include "sparsel/context.h"

namespace sparsel {

struct Uniques {
  /// In the order of their first appearance.
  Array values;
  /// Where each id is in `values`.
  Array positions;
};

/// `ids` is a vector of fewer than 2^31 int32 or int64 of any value; `positions` gets the dtype
/// asked for, one of the same two.   [7, -1, 7]  ->  [7, -1], [0, 1, 0]
SPARSEL_EXPORT Uniques unique(Context& context, const View& ids, DType position_dtype);

}  // namespace sparsel

// A dense product for each run of rows, for runs that are too many and short for a BLAS call each.
// Segment s holds the rows ptr[s] to ptr[s + 1] - 1. The operands are both float32 or float64.
#pragma once

#include "sparsel/context.h"

namespace sparsel {

/// out[rows of s] = left[rows of s] @ right[s], for `left` of [n, k] and `right` of [segments, k,
/// m].
SPARSEL_EXPORT Array segment_matmul(Context& context, const View& ptr, const View& left,
                                    const View& right);

/// out[s] = left[rows of s].T @ right[rows of s], for `left` of [n, k] and `right` of [n, m].
SPARSEL_EXPORT Array segment_outer(Context& context, const View& ptr, const View& left,
                                   const View& right);

}  // namespace sparsel

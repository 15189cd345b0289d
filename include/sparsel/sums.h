// Running sums and sums of segments. Half types are summed in float. An integer result that its
// dtype cannot hold is an error.
#pragma once

#include "sparsel/context.h"

namespace sparsel {

enum class Scan : uint8_t {
  kComplete,   ///< [3, 1] -> [0, 3, 4], for a vector or for each row of a matrix.
  kInclusive,  ///< [3, 1] -> [3, 4], through all elements of any shape.
  kExclusive,  ///< [3, 1] -> [0, 3], likewise.
};

/// `t_in` has any dtype but bool, which the result keeps.
SPARSEL_EXPORT Array cumsum(Context& context, const View& t_in, Scan scan);

/// out[i] = the sum of the elements of `values` from csr_seg[i] * batch_size to before
/// csr_seg[i + 1] * batch_size.   2, [0, 1, 1, 2], [1, 2, 3, 4]  ->  [3, 0, 7]
SPARSEL_EXPORT Array segment_sum_csr(Context& context, int64_t batch_size, const View& csr_seg,
                                     const View& values);

}  // namespace sparsel

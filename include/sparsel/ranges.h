// Fills segments with consecutive numbers. Ids and offsets are int32 or int64.
#pragma once

#include "sparsel/context.h"

namespace sparsel {

/// Each element's position in its segment. `offsets` are starts, and the last segment ends at
/// `range_size`.   [0, 2, 2], 5  ->  [0, 1, 0, 1, 2]
SPARSEL_EXPORT Array offsets_range(Context& context, const View& offsets, int64_t range_size);

/// Turns a permutation of segments into one of their elements:
/// out[output_offset[i] + j] = input_offset[permute[i]] + j. All have one dtype, which that fits.
///
///   [1, 0], [0, 2, 3], [0, 1, 3], 3  ->  [2, 0, 1]
SPARSEL_EXPORT Array expand_into_jagged_permute(Context& context, const View& permute,
                                                const View& input_offset, const View& output_offset,
                                                int64_t output_size);

/// Sets slot r of table t, in the int64 `address_lookups`, to r if r < emb_sizes[t] and else to 0.
///
///   buffer_offsets [0, 3, 5], emb_sizes [2, 2]  ->  [0, 1, 0, 0, 1]
SPARSEL_EXPORT void init_address_lookup(Context& context, const MutableView& address_lookups,
                                        const View& buffer_offsets, const View& emb_sizes);

}  // namespace sparsel

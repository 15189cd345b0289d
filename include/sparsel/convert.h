// Conversions between row ids and row pointers, and inspection of indices.
#pragma once

#include <optional>

#include "sparsel/context.h"

namespace sparsel {

/// The size + 1 pointers of ascending ids in [0, size).   [0, 0, 2], 3  ->  [0, 2, 2, 3]
SPARSEL_EXPORT Array ind2ptr(Context& context, const View& ind, int64_t size);

/// The row of each entry.   [0, 2, 2, 3], 3  ->  [0, 0, 2]
SPARSEL_EXPORT Array ptr2ind(Context& context, const View& ptr, int64_t entries);

enum class Order : uint8_t { kUnsorted, kSorted, kStrictlySorted };

/// Five int64: min row, max row, min col, max col, and the Order by (row, col). The range of no ids
/// is 0 to -1, and entries without rows count as unsorted. No id is refused.
SPARSEL_EXPORT Array survey(Context& context, const std::optional<View>& row, const View& col);

/// A 64-bit hash of int32 or int64 indices in host memory, to notice that they have changed.
/// It is not cryptographic, and may differ between releases.
SPARSEL_EXPORT uint64_t fingerprint(Context& context, const View& indices);

}  // namespace sparsel

// Converts between jagged and padded arrays of any dtype.
//
// A jagged array has one to five levels of int32 or int64 offsets. Each level's offsets count the
// segments of the next, and the last level's count rows of values. They may count more rows than
// there are, if the padded array has no place for the missing ones.
#pragma once

#include <optional>
#include <span>

#include "sparsel/context.h"

namespace sparsel {

inline constexpr int kMaxJaggedLevels = 5;

/// [rows] or [rows, width] to [batch, *max_lengths] or [batch, *max_lengths, width]. Long segments
/// lose their tail.   [5, 6, 7, 8], {[0, 1, 4]}, {2}, 0  ->  [[5, 0], [6, 7]]
SPARSEL_EXPORT Array jagged_to_padded_dense(Context& context, const View& values,
                                            std::span<const View> offsets,
                                            std::span<const int64_t> max_lengths,
                                            double padding_value = 0);

/// The reverse. Rows that `dense` does not cover are 0. The result has `total_rows` rows, which is
/// the last offset by default and may differ.   [[5, 0], [6, 7]], {[0, 1, 4]}  ->  [5, 6, 7, 0]
SPARSEL_EXPORT Array dense_to_jagged(Context& context, const View& dense,
                                     std::span<const View> offsets,
                                     std::optional<int64_t> total_rows = {});

}  // namespace sparsel

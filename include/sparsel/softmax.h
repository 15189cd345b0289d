// Softmax over the rows of a table that share a segment.
#pragma once

#include "sparsel/context.h"

namespace sparsel {

/// Of each column of a float32 matrix, over the rows order[ptr[s]] to order[ptr[s + 1] - 1] for
/// each s, as group_ids lists them. A row that is in no segment is left undefined. One thread takes
/// a whole segment.
SPARSEL_EXPORT Array softmax_rows(Context& context, const View& ptr, const View& order,
                                  const View& table);

}  // namespace sparsel

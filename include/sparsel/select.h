// Selection of rows and entries. Columns are copied, not interpreted.
#pragma once

#include "sparsel/context.h"
#include "sparsel/sparse.h"

namespace sparsel {

/// The matrix whose row i is row index[i]. Rows may repeat.
SPARSEL_EXPORT CsrArrays select_rows(Context& context, const Csr& matrix, const Carry& carry,
                                     const View& index);

/// The entries whose element of the bool `mask` is true, in order.
SPARSEL_EXPORT CooArrays filter_entries(Context& context, const Coo& entries, const Carry& carry,
                                        const View& mask);

struct SelectedEdges {
  Array edges;
  /// Where each kept edge stood, as int64. Empty unless asked for.
  Array positions;
};

/// The columns of the int64 [2, n] `edges` for which the bool `mask` is true, or without one those
/// whose two ids differ. The loops (0, 0) to (loops - 1, loops - 1) follow them.
///
///   edges [[0, 1], [1, 1]], loops 2  ->  [[0, 0, 1], [1, 0, 1]], positions [0]
SPARSEL_EXPORT SelectedEdges select_edges(Context& context, const View& edges,
                                          const std::optional<View>& mask, int64_t loops,
                                          bool positions);

}  // namespace sparsel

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

}  // namespace sparsel

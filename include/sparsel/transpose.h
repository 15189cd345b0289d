// CSR to CSC.
#pragma once

#include "sparsel/context.h"
#include "sparsel/sparse.h"

namespace sparsel {

/// The transpose of a matrix with n columns, with each row ascending. Takes O(n) memory; sort_coo
/// does not. The input may be int32. The result's `col` and positions have `index_dtype`, which
/// may be int32 if they fit.
///
///   rowptr [0, 1, 3], col [1, 0, 1], positions  ->  rowptr [0, 1, 3], col [1, 0, 1], [1, 0, 2]
SPARSEL_EXPORT CsrArrays transpose(Context& context, const Csr& matrix, const Carry& carry,
                                   int64_t n, DType index_dtype = DType::kInt64);

}  // namespace sparsel

// Diagonals. Diagonal k holds the positions where col - row == k.
#pragma once

#include "sparsel/context.h"
#include "sparsel/sparse.h"

namespace sparsel {

/// Replaces diagonal k of a matrix with n columns by a full one. Sorted rows stay sorted. The new
/// entries count as standing after the old ones, so `carry` holds the old values, then the new.
///
///   rowptr [0, 2, 2], col [0, 1], n 2, k 0, positions  ->  [0, 2, 3], col [0, 1, 1], [2, 1, 3]
SPARSEL_EXPORT CsrArrays set_diag(Context& context, const Csr& matrix, const Carry& carry,
                                  int64_t n, int64_t k);

/// For sorted entries that avoid diagonal k: a bool for each entry of the matrix with that diagonal
/// inserted, false on the diagonal.
SPARSEL_EXPORT Array non_diag_mask(Context& context, const Coo& entries, int64_t m, int64_t n,
                                   int64_t k);

}  // namespace sparsel

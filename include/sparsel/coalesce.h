// Sorting and merging the entries of an m by n matrix. Any sizes up to 2^63 - 1 work.
#pragma once

#include "sparsel/context.h"
#include "sparsel/sparse.h"
#include "sparsel/spmm.h"

namespace sparsel {

/// Sorts by (row, col). Duplicates keep their order.
SPARSEL_EXPORT CooArrays sort_coo(Context& context, const Coo& entries, const Carry& carry,
                                  int64_t m, int64_t n);

/// Group i is at (row[i], col[i]), and its members are carried[ptr[i]] to carried[ptr[i + 1] - 1].
struct Groups {
  Array row;
  Array col;
  Array ptr;
  Array carried;
};

/// Sorts, and lists each position once.
///
///   row [1, 0, 1], col [2, 2, 2], positions  ->  row [0, 1], col [2, 2], ptr [0, 1, 3], [1, 0, 2]
SPARSEL_EXPORT Groups group_coo(Context& context, const Coo& entries, const Carry& carry, int64_t m,
                                int64_t n);

/// Sorts, and reduces the 1-D values of duplicates as spmm does.
SPARSEL_EXPORT CooArrays coalesce(Context& context, const Coo& entries, const View& value,
                                  int64_t m, int64_t n, Reduce reduce);

}  // namespace sparsel

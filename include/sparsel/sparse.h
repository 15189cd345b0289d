// The sparse matrices that operators take and return. Indices are int64 unless noted.
#pragma once

#include <optional>

#include "sparsel/array.h"

namespace sparsel {

/// Row i holds the entries rowptr[i] to rowptr[i + 1] - 1. rowptr runs from 0 to col.size().
struct Csr {
  View rowptr;
  View col;

  int64_t rows() const { return rowptr.size() - 1; }
};

/// Entry e is at (row[e], col[e]).
struct Coo {
  View row;
  View col;
};

/// What an operator that rearranges entries moves along with them, in the same pass.
struct Carry {
  /// One element for each entry, of any dtype.
  std::optional<View> value = std::nullopt;

  /// Without values: whether to report the position that each entry had before.
  bool positions = false;
};

/// `carried` holds values or positions, or is empty if neither was asked for.
struct CsrArrays {
  Array rowptr;
  Array col;
  Array carried;
};

struct CooArrays {
  Array row;
  Array col;
  Array carried;
};

}  // namespace sparsel

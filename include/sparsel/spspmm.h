// Sparse times sparse. Rows may be unsorted and hold duplicates, which add up.
#pragma once

#include <optional>

#include "sparsel/context.h"
#include "sparsel/sparse.h"

namespace sparsel {

/// Values are float32, float64 or int64. Both factors have the same dtype, or neither has values.
struct Factor {
  Csr pattern;
  std::optional<View> value = std::nullopt;
};

/// A @ B, where B has n columns. The result is sorted, and keeps zeros that come of cancelling.
SPARSEL_EXPORT CsrArrays spspmm(Context& context, const Factor& a, const Factor& b, int64_t n);

/// The values of A @ B.T at the entries of `pattern`, where A and B have values and n columns.
/// The gradients of spspmm, of every order, are such products.
SPARSEL_EXPORT Array spspmm_sampled(Context& context, const Csr& pattern, const Factor& a,
                                    const Factor& b, int64_t n);

}  // namespace sparsel

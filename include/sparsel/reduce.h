#pragma once

#include <cstdint>

namespace sparsel {

/// Half types are reduced in float and integers in int64, whose mean rounds toward zero. NaN wins a
/// min or a max. An empty segment gives 0, or 1 in a product.
enum class Reduce : uint8_t {
  kSum,
  kMean,
  kMin,
  kMax,
  kProduct,
  kSqrtN,  ///< The sum of n rows over the square root of n. Only where an operator says so.
};

}  // namespace sparsel

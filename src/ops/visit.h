// Turns a DType into a C++ type.
#pragma once

#include "ops/errors.h"
#include "sparsel/dtype.h"

namespace sparsel {

/// Calls visitor(T{}) for the first listed type that has this dtype.
template <class T, class... Others, class Visitor>
auto visit_dtype(DType dtype, const Visitor& visitor) {
  if (dtype == dtype_of<T>()) return visitor(T{});
  if constexpr (sizeof...(Others) > 0) {
    return visit_dtype<Others...>(dtype, visitor);
  } else {
    fail("dtype ", dtype, " is not supported");
  }
}

template <class Visitor>
auto visit_number(DType dtype, const Visitor& visitor) {
  return visit_dtype<float, BFloat16, Float16, double, int64_t, int32_t, int16_t, int8_t, uint8_t>(
      dtype, visitor);
}

template <class Visitor>
auto visit_float(DType dtype, const Visitor& visitor) {
  return visit_dtype<float, BFloat16, Float16, double>(dtype, visitor);
}

template <class Visitor>
auto visit_index(DType dtype, const Visitor& visitor) {
  return visit_dtype<int64_t, int32_t>(dtype, visitor);
}

/// Calls the visitor with an integer of the dtype's size, for code that only copies elements.
template <class Visitor>
auto visit_bits(DType dtype, const Visitor& visitor) {
  switch (size_of(dtype)) {
    case 1:
      return visitor(uint8_t{});
    case 2:
      return visitor(uint16_t{});
    case 4:
      return visitor(uint32_t{});
    default:
      return visitor(uint64_t{});
  }
}

}  // namespace sparsel

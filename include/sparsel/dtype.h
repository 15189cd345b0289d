// Element types, as values and as C++ types.
#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

#include "sparsel/export.h"

namespace sparsel {

enum class DType : uint8_t {
  kBool,
  kUInt8,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
};

/// IEEE binary16. Only storage: kernels compute in float.
struct Float16 {
  uint16_t bits;
};

/// The upper half of a float. Only storage: kernels compute in float.
struct BFloat16 {
  uint16_t bits;
};

/// Bytes per element.
SPARSEL_EXPORT int size_of(DType dtype);

/// The name that NumPy and PyTorch use, such as "float32".
SPARSEL_EXPORT std::string_view name_of(DType dtype);

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>)
    return DType::kBool;
  else if constexpr (std::is_same_v<T, uint8_t>)
    return DType::kUInt8;
  else if constexpr (std::is_same_v<T, int8_t>)
    return DType::kInt8;
  else if constexpr (std::is_same_v<T, int16_t>)
    return DType::kInt16;
  else if constexpr (std::is_same_v<T, int32_t>)
    return DType::kInt32;
  else if constexpr (std::is_same_v<T, int64_t>)
    return DType::kInt64;
  else if constexpr (std::is_same_v<T, Float16>)
    return DType::kFloat16;
  else if constexpr (std::is_same_v<T, BFloat16>)
    return DType::kBFloat16;
  else if constexpr (std::is_same_v<T, float>)
    return DType::kFloat32;
  else {
    static_assert(std::is_same_v<T, double>, "sparsel has no DType for this type");
    return DType::kFloat64;
  }
}

}  // namespace sparsel

// Elements in memory, and the wider scalars that kernels compute with.
#pragma once

#include "gpu/dialect.h"
#include "ops/accumulator.h"
#include "sparsel/array.h"

namespace sparsel::gpu {

inline constexpr int kVectorBytes = 16;

template <class T>
inline constexpr int kVectorSize = kVectorBytes / sizeof(T);

/// Neighbouring elements that one instruction moves.
template <class T, int Size>
struct alignas(sizeof(T) * Size) Pack {
  T elements[Size];
};

SPARSEL_DEVICE bool is_aligned(const void* address, size_t bytes) {
  return (reinterpret_cast<uintptr_t>(address) & (bytes - 1)) == 0;
}

/// Whether every row of a dense matrix is made of whole, aligned vectors.
inline bool has_vector_rows(const View& mat) {
  return reinterpret_cast<uintptr_t>(mat.data()) % kVectorBytes == 0 &&
         mat.shape()[-1] * size_of(mat.dtype()) % kVectorBytes == 0;
}

template <class T>
SPARSEL_DEVICE Accumulator<T> widen(T element) {
  if constexpr (kIsHalf<T>) {
    return device::to_float(element);
  } else {
    return element;
  }
}

template <class T>
SPARSEL_DEVICE T narrow(Accumulator<T> scalar) {
  if constexpr (std::is_same_v<T, Float16>) {
    return device::to_float16(scalar);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return device::to_bfloat16(scalar);
  } else {
    return static_cast<T>(scalar);
  }
}

/// The type in which a scalar's sums and products wrap around rather than overflow.
template <class Scalar>
using Wrapping = std::conditional_t<std::is_integral_v<Scalar>, uint64_t, Scalar>;

template <class Scalar>
SPARSEL_DEVICE Scalar add(Scalar left, Scalar right) {
  return static_cast<Wrapping<Scalar>>(left) + static_cast<Wrapping<Scalar>>(right);
}

template <class Scalar>
SPARSEL_DEVICE Scalar subtract(Scalar left, Scalar right) {
  return static_cast<Wrapping<Scalar>>(left) - static_cast<Wrapping<Scalar>>(right);
}

template <class Scalar>
SPARSEL_DEVICE Scalar multiply(Scalar left, Scalar right) {
  return static_cast<Wrapping<Scalar>>(left) * static_cast<Wrapping<Scalar>>(right);
}

}  // namespace sparsel::gpu

// What the dense operators share when they turn a call into plans.
#pragma once

#include "ops/backend.h"
#include "ops/dense/plans.h"

namespace sparsel::dense {

constexpr Arithmetic arithmetic_of(DType dtype) {
  if (dtype == DType::kFloat64) return Arithmetic::kDouble;
  const bool is_float =
      dtype == DType::kFloat32 || dtype == DType::kFloat16 || dtype == DType::kBFloat16;
  return is_float ? Arithmetic::kFloat : Arithmetic::kInt64;
}

/// The dtype that holds a result without rounding it.
constexpr DType dtype_of(Arithmetic arithmetic) {
  if (arithmetic == Arithmetic::kDouble) return DType::kFloat64;
  return arithmetic == Arithmetic::kFloat ? DType::kFloat32 : DType::kInt64;
}

inline View reshaped(const View& view, const Shape& shape) {
  return {view.data(), view.dtype(), shape};
}

inline MutableView reshaped(const MutableView& view, const Shape& shape) {
  return {view.mutable_data(), view.dtype(), shape};
}

/// Widens `sizes`, of which the last `rank` count, to take in a shape. Returns false if it cannot.
bool broadcast_into(Strides& sizes, int& rank, std::span<const int64_t> shape);

/// How a row-major array is walked when it is broadcast to `target`. Returns false if it cannot be.
bool broadcast_strides(std::span<const int64_t> shape, std::span<const int64_t> target,
                       Strides& strides);

/// The shallowest nest that visits what `sizes` do, none of which is 0. It rewrites the strides of
/// each array to suit.
Nest shallowest_nest(std::span<const int64_t> sizes, std::span<Strides> arrays);

}  // namespace sparsel::dense

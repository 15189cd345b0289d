// How every back end measures distances.
#pragma once

#include <cmath>
#include <limits>

#include "sparsel/dtype.h"

namespace sparsel {

inline constexpr double kCoordinateLimit = 0x1p500;

/// Whether the squares of differences between coordinates of up to this size suit float32.
inline bool suits_float(DType dtype, double largest) {
  return dtype == DType::kFloat32 && largest < 0x1p48 && (largest > 0x1p-24 || largest == 0);
}

/// The largest squared distance that is inside the radius, or -1 if none is.
template <class Scalar>
Scalar squared_reach(double radius) {
  constexpr Scalar kMost = std::numeric_limits<Scalar>::max();
  if (radius == 0) return -1;
  if (radius * radius > kMost) return kMost;
  return std::nextafter(static_cast<Scalar>(radius * radius), Scalar{0});
}

}  // namespace sparsel

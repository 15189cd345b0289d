// Reading and checking a batch of clouds.
#pragma once

#include "gpu/indices.h"
#include "ops/neighbors/distances.h"
#include "ops/visit.h"
#include "sparsel/neighbors.h"

namespace sparsel::gpu {

/// Where each cloud lies among the points.
struct CloudBounds {
  explicit CloudBounds(const Clouds& clouds)
      : pointers(clouds.ptr ? Pointers(*clouds.ptr, clouds.points.shape()[0]) : Pointers()),
        count(clouds.count()),
        points(clouds.points.shape()[0]) {}

  SPARSEL_DEVICE int64_t begin(int64_t cloud) const {
    return cloud >= count ? points : (pointers.raw.data == nullptr ? 0 : pointers[cloud]);
  }

  SPARSEL_DEVICE int64_t cloud_of(int64_t point) const {
    return pointers.raw.data == nullptr ? 0 : pointers.row_of(point);
  }

  Pointers pointers;
  int64_t count;
  int64_t points;
};

/// The names of an argument's pointers, and the sentences about its coordinates.
struct CloudWords {
  const char* pointers;
  const char* nan;
  const char* too_large;
};

inline constexpr CloudWords kWordsOfX{"ptr_x", "x[{}] has a coordinate that is NaN",
                                      "x[{}] has a coordinate that is infinite, or above 2^500"};
inline constexpr CloudWords kWordsOfY{"ptr_y", "y[{}] has a coordinate that is NaN",
                                      "y[{}] has a coordinate that is infinite, or above 2^500"};

/// Waits, and gives the size of the largest coordinate.
double check_clouds(Call& call, const CloudWords& words, const Clouds& clouds);

/// Calls visitor(element, scalar) with the types that points are stored and measured in.
template <class Visitor>
Array visit_distances(DType dtype, double largest, const Visitor& visitor) {
  if (suits_float(dtype, largest)) return visitor(float{}, float{});
  return dtype == DType::kFloat32 ? visitor(float{}, double{}) : visitor(double{}, double{});
}

template <class Scalar, class T>
SPARSEL_DEVICE Scalar squared_distance(const T* left, const T* right, int64_t dims) {
  Scalar sum = 0;
  for (int64_t dim = 0; dim < dims; ++dim) {
    const Scalar difference = static_cast<Scalar>(left[dim]) - static_cast<Scalar>(right[dim]);
    sum += difference * difference;
  }
  return sum;
}

}  // namespace sparsel::gpu

// Turns a thread's number into a place in each of several strided arrays.
#pragma once

#include "gpu/dialect.h"
#include "ops/dense/plans.h"
#include "ops/divisor.h"

namespace sparsel::gpu {

template <int Arrays>
class NestWalker {
 public:
  using Offsets = std::array<int64_t, Arrays>;

  /// Dimensions are added from the one that varies fastest.
  void add_dimension(int64_t size, const Offsets& strides) {
    dimensions_[rank_++] = {Divisor(size), strides};
    count_ *= size;
  }

  int64_t count() const { return count_; }

  /// For a position in [0, count()).
  SPARSEL_DEVICE Offsets offsets_of(int64_t position) const {
    Offsets offsets{};
    SPARSEL_NO_UNROLL
    for (int dim = 0; dim < rank_; ++dim) {
      Divisor::Result split{0, static_cast<uint64_t>(position)};
      if (dim + 1 < rank_) split = dimensions_[dim].size.divide(position);
      position = static_cast<int64_t>(split.quotient);
      SPARSEL_UNROLL
      for (int array = 0; array < Arrays; ++array) {
        offsets[array] += static_cast<int64_t>(split.remainder) * dimensions_[dim].strides[array];
      }
    }
    return offsets;
  }

 private:
  struct Dimension {
    Divisor size;
    Offsets strides{};
  };

  int rank_ = 0;
  int64_t count_ = 1;
  Dimension dimensions_[Shape::kMaxRank];
};

}  // namespace sparsel::gpu

#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace sparsel::gpu {

/// The bits that tell the numbers in [0, bound) apart: the logarithm, rounded up.
inline int bits_below(int64_t bound) {
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(std::max<int64_t>(bound, 1) - 1)));
}

}  // namespace sparsel::gpu

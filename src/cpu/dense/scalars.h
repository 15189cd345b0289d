// The kernels of an arithmetic, with what their callers need to know of its scalars.
#pragma once

#include "cpu/dense/simd_kernels.h"
#include "ops/dense/plans.h"

namespace sparsel::cpu {

struct Scalars : ArithmeticKernels {
  explicit Scalars(dense::Arithmetic arithmetic);

  DType dtype;
  int bytes;
};

/// Room on the stack for a block of scalars, a few of which fit the first-level cache.
struct alignas(64) Stage {
  static constexpr int kBytes = 8192;

  // NOLINTNEXTLINE(*-member-init, *-use-equals-default): filled as far as it is read
  Stage() {}

  std::byte data[kBytes];
};

inline const void* advanced(const void* data, int64_t bytes) {
  return static_cast<const char*>(data) + bytes;
}

inline void* advanced(void* data, int64_t bytes) { return static_cast<char*>(data) + bytes; }

}  // namespace sparsel::cpu

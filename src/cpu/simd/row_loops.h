// Loops over one row of floats, whose width is known only at run time.
#pragma once

#include "cpu/simd/elements.h"
#include "cpu/simd/tiling.h"

// Lambdas that take vectors must be inlined like the functions that do.
#define SPARSEL_INLINE_LAMBDA __attribute__((always_inline))

namespace sparsel::cpu::SPARSEL_ISA {

inline constexpr int kFloatLanes = kFullLanes<float>;

/// Calls body.operator()<Lanes>(column) to cover each column once, with the widest vectors that
/// fit.
template <class Body>
SPARSEL_INLINE void for_each_vector(int64_t width, const Body& body) {
  int64_t at = 0;
  _Pragma("GCC unroll 2") for (; at + kFloatLanes <= width; at += kFloatLanes) {
    body.template operator()<kFloatLanes>(at);
  }
  if (at == width) [[likely]]
    return;
  if constexpr (kFloatLanes > 4) {
    for (; at + 4 <= width; at += 4) body.template operator()<4>(at);
  }
  for (; at < width; ++at) body.template operator()<1>(at);
}

/// The sum over the row of what term.operator()<Lanes>(column) gives.
template <class Term>
SPARSEL_INLINE float sum_over_row(int64_t width, const Term& term) {
  Floats<kFloatLanes> sums{};
  float rest = 0;
  for_each_vector(width, [&]<int Lanes>(int64_t at) SPARSEL_INLINE_LAMBDA {
    if constexpr (Lanes == kFloatLanes) {
      sums += term.template operator()<Lanes>(at);
    } else {
      rest += sum_lanes<float, Lanes>(term.template operator()<Lanes>(at));
    }
  });
  return sum_lanes<float, kFloatLanes>(sums) + rest;
}

}  // namespace sparsel::cpu::SPARSEL_ISA

// Walks a dense row in vectors.
#pragma once

#include "cpu/simd/tiling.h"

namespace sparsel::cpu::SPARSEL_ISA {

template <int Count>
using Width = std::integral_constant<int, Count>;

/// Calls step(Width<lanes>, column) across a row, in the widest steps that fit.
template <class Scalar, class Step>
SPARSEL_INLINE void across_row(int64_t width, const Step& step) {
  constexpr int kLanes = kFullLanes<Scalar>;
  int64_t column = 0;
  for (; column + kLanes <= width; column += kLanes) step(Width<kLanes>{}, column);
  if constexpr (kLanes > 4) {
    for (; column + 4 <= width; column += 4) step(Width<4>{}, column);
  }
  for (; column < width; ++column) step(Width<1>{}, column);
}

}  // namespace sparsel::cpu::SPARSEL_ISA

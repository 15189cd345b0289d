// Walks a dense row in vectors.
#pragma once

#include "cpu/simd/tiling.h"

namespace sparsel::cpu::SPARSEL_ISA {

template <int Count>
using Width = std::integral_constant<int, Count>;

/// Calls step(Width<lanes>, column) across a row, in the widest steps that fit. If the width is
/// `Fixed`, and not 0, no loop is left.
template <class Scalar, int Fixed = 0, class Step>
SPARSEL_INLINE void across_row(int64_t width, const Step& step, int64_t column = 0) {
  constexpr int kLanes = kFullLanes<Scalar>;
  if constexpr (Fixed > 0) {
    constexpr int kFirst = Fixed >= kLanes ? kLanes : (Fixed >= 8 ? 8 : (Fixed >= 4 ? 4 : 1));
    step(Width<kFirst>{}, column);
    if constexpr (Fixed > kFirst) across_row<Scalar, Fixed - kFirst>(width, step, column + kFirst);
  } else {
    for (; column + kLanes <= width; column += kLanes) step(Width<kLanes>{}, column);
    if constexpr (kLanes > 4) {
      for (; column + 4 <= width; column += 4) step(Width<4>{}, column);
    }
    for (; column < width; ++column) step(Width<1>{}, column);
  }
}

}  // namespace sparsel::cpu::SPARSEL_ISA

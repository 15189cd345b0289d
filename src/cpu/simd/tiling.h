// Chooses the tile for a width.
#pragma once

#include "cpu/simd/vector.h"

namespace sparsel::cpu::SPARSEL_ISA {

template <class Scalar>
inline constexpr int kFullLanes = kVectorBytes / sizeof(Scalar);

/// Vectors narrower than 16 bytes are no better than scalars.
template <class Scalar, int Lanes>
inline constexpr int kFewerLanes = Lanes * sizeof(Scalar) > 16 ? Lanes / 2 : 1;

template <class Family, int Lanes, int MaxCount, int Count = MaxCount>
auto kernel_with_count(int64_t count) {
  if constexpr (Count > 1) {
    if (count < Count) return kernel_with_count<Family, Lanes, MaxCount, Count - 1>(count);
  }
  // A row is cut into equal tiles, so small ones come only alone.
  constexpr bool kManyTiles = Lanes == kFullLanes<typename Family::Scalar> && 2 * Count > MaxCount;
  return Family::template kKernel<Lanes, Count, kManyTiles>;
}

/// A Family gives its accumulator as Scalar, the most vectors that it keeps in registers as
/// kMaxCount, and its kernels as kKernel<Lanes, Count, ManyTiles>.
template <class Family, int Lanes = kFullLanes<typename Family::Scalar>>
auto kernel_for_width(int64_t width) {
  using Scalar = typename Family::Scalar;
  if constexpr (Lanes == 1) {
    return kernel_with_count<Family, 1, 16 / sizeof(Scalar) - 1>(width);
  } else {
    if (width < Lanes) return kernel_for_width<Family, kFewerLanes<Scalar, Lanes>>(width);
    constexpr int kMaxCount = Lanes == kFullLanes<Scalar> ? Family::kMaxCount : 2;
    const int64_t vectors = (width + Lanes - 1) / Lanes;
    const int64_t tiles = (vectors + kMaxCount - 1) / kMaxCount;
    return kernel_with_count<Family, Lanes, kMaxCount>((vectors + tiles - 1) / tiles);
  }
}

}  // namespace sparsel::cpu::SPARSEL_ISA

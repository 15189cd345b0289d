// Stochastic rounding to the half types, for scalars and for the compiler's vectors alike.
//
// Everything is inlined, so no instruction set's copy can be linked into another's kernels.
#pragma once

#include <cstdint>
#include <type_traits>

#include "sparsel/dtype.h"

namespace sparsel {

/// A bijection that spreads each bit over all. The constants are Wellons's "lowbias32".
template <class Words>
[[gnu::always_inline]] constexpr Words scramble(Words word) {
  word = (word ^ (word >> 16)) * 0x7FEB352DU;
  word = (word ^ (word >> 15)) * 0x846CA68BU;
  return word ^ (word >> 16);
}

/// An element's random bits are scramble(its row's key + its column), whichever thread has it.
[[gnu::always_inline]] constexpr uint32_t key_of_row(uint64_t key, int64_t row) {
  const uint64_t mixed = key ^ static_cast<uint64_t>(row);
  return scramble(scramble(static_cast<uint32_t>(mixed)) ^ static_cast<uint32_t>(mixed >> 32));
}

/// Moves each value to one of its two neighbours in T, the nearer one as much more often as it is
/// nearer: random bits are added below T's last place, and the sum is cut there.
template <class T, class Floats, class Words>
[[gnu::always_inline]] constexpr Floats round_by_chance(Floats values, Words random) {
  constexpr bool kIsFloat16 = std::is_same_v<T, Float16>;
  constexpr uint32_t kDropped = kIsFloat16 ? 0x1FFFU : 0xFFFFU;
  const auto bits = __builtin_bit_cast(Words, values);
  const Words magnitude = bits & 0x7FFFFFFFU;
  const auto absolute = __builtin_bit_cast(Floats, magnitude);
  // Lifted by the lowest normal number, float16's subnormals have their last place in the same bit.
  Floats lift{};
  if constexpr (kIsFloat16) lift = absolute < 0x1p-14F ? lift + 0x1p-14F : lift;
  const Words cut = (__builtin_bit_cast(Words, absolute + lift) + (random & kDropped)) & ~kDropped;
  const auto rounded = __builtin_bit_cast(Words, __builtin_bit_cast(Floats, cut) - lift);
  // NOLINTNEXTLINE(misc-redundant-expression): false only for NaN
  return values == values ? __builtin_bit_cast(Floats, rounded | (bits & 0x80000000U)) : values;
}

}  // namespace sparsel

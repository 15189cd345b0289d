// Stochastic rounding to the half types.
#pragma once

#include "cpu/simd/elements.h"

namespace sparsel::cpu::SPARSEL_ISA {

/// A bijection that spreads each bit over all. The constants are Wellons's "lowbias32".
template <class W>
SPARSEL_INLINE W scramble(W word) {
  word = (word ^ (word >> 16)) * 0x7FEB352DU;
  word = (word ^ (word >> 15)) * 0x846CA68BU;
  return word ^ (word >> 16);
}

/// Random bits depend on the key, the row and the column alone, so on no thread or lane count.
SPARSEL_INLINE uint32_t key_of_row(uint64_t key, int64_t row) {
  const uint64_t mixed = key ^ static_cast<uint64_t>(row);
  return scramble(scramble(static_cast<uint32_t>(mixed)) ^ static_cast<uint32_t>(mixed >> 32));
}

template <int Lanes>
SPARSEL_INLINE Words<Lanes> random_bits(uint32_t row_key, int64_t column) {
  return scramble(lane_numbers<uint32_t, Lanes>() + (row_key + static_cast<uint32_t>(column)));
}

/// Moves each value to one of its two neighbours in T, the nearer one as much more often as it is
/// nearer: random bits are added below T's last place, and the sum is cut there.
template <class T, int Lanes>
SPARSEL_INLINE Floats<Lanes> round_stochastically(Floats<Lanes> values, Words<Lanes> random) {
  constexpr bool kIsFloat16 = std::is_same_v<T, Float16>;
  constexpr uint32_t kDropped = kIsFloat16 ? 0x1FFFU : 0xFFFFU;
  const auto bits = bits_as<Words<Lanes>>(values);
  const auto absolute = bits_as<Floats<Lanes>>(bits & 0x7FFFFFFFU);
  // Lifted by the lowest normal number, float16's subnormals have their last place in the same bit.
  Floats<Lanes> lift{};
  if constexpr (kIsFloat16) lift = absolute < 0x1p-14F ? broadcast<Lanes>(0x1p-14F) : lift;
  const Words<Lanes> cut =
      (bits_as<Words<Lanes>>(absolute + lift) + (random & kDropped)) & ~kDropped;
  const auto rounded = bits_as<Words<Lanes>>(bits_as<Floats<Lanes>>(cut) - lift);
  return is_number(values) ? bits_as<Floats<Lanes>>(rounded | (bits & 0x80000000U)) : values;
}

}  // namespace sparsel::cpu::SPARSEL_ISA

// Stochastic rounding to the half types, a vector at a time.
#pragma once

#include "cpu/simd/elements.h"
#include "ops/tables/rounding.h"

namespace sparsel::cpu::SPARSEL_ISA {

template <int Lanes>
SPARSEL_INLINE Words<Lanes> random_bits(uint32_t row_key, int64_t column) {
  return scramble(lane_numbers<uint32_t, Lanes>() + (row_key + static_cast<uint32_t>(column)));
}

template <class T, int Lanes>
SPARSEL_INLINE Floats<Lanes> round_stochastically(Floats<Lanes> values, Words<Lanes> random) {
  return round_by_chance<T>(values, random);
}

}  // namespace sparsel::cpu::SPARSEL_ISA

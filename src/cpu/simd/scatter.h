// Adds narrow rows straight into the result, for entries that come in no order. See
// loops/scatter.h.
#pragma once

#include "cpu/dense/layer_kernels.h"
#include "cpu/simd/across_row.h"
#include "cpu/simd/elements.h"

namespace sparsel::cpu::SPARSEL_ISA {

/// A width of 0 is taken from the block.
template <class T, int64_t FixedWidth, bool WithDots>
SPARSEL_INLINE void scatter_rows(const ScatterBlock block) {
  constexpr int64_t kAhead = 16;
  constexpr int kLanes = kFullLanes<T>;
  const int64_t width = FixedWidth > 0 ? FixedWidth : block.width;
  const auto* table = static_cast<const T*>(block.table);
  const auto* weights = static_cast<const T*>(block.weights);
  const auto* partner = static_cast<const T*>(block.partner);
  T* out = static_cast<T*>(block.out);
  for (int64_t at = 0; at < block.entries; ++at) {
    if ((FixedWidth == 0 || FixedWidth > 4) && at + kAhead < block.entries) {
      __builtin_prefetch(out + block.keys[at + kAhead] * width, 1);
      __builtin_prefetch(table + block.ids[at + kAhead] * width);
      if constexpr (WithDots) __builtin_prefetch(partner + block.keys[at + kAhead] * width);
    }
    const T weight = weights != nullptr ? weights[at] : 1;
    const T* from = table + block.ids[at] * width;
    const int64_t place = block.keys[at] * width;
    [[maybe_unused]] Vector<T, kLanes> dots{};
    [[maybe_unused]] T rest = 0;
    across_row<T, FixedWidth>(width, [&](auto lanes, int64_t column) SPARSEL_INLINE_LAMBDA {
      const auto elements = load<lanes()>(from + column);
      store<lanes()>(out + place + column, load<lanes()>(out + place + column) + weight * elements);
      if constexpr (WithDots && lanes() == kLanes) {
        dots += elements * load<kLanes>(partner + place + column);
      } else if constexpr (WithDots) {
        rest += sum_lanes<T, lanes()>(elements * load<lanes()>(partner + place + column));
      }
    });
    if constexpr (WithDots) {
      static_cast<T*>(block.dots)[at] = width < kLanes ? rest : sum_lanes<T, kLanes>(dots) + rest;
    }
  }
}

/// A narrow row's loop takes twice the time unless it is unrolled.
template <class T, bool WithDots, int64_t Width = 128 / sizeof(T)>
void scatter_for_width(const ScatterBlock& block) {
  if constexpr (Width > 0) {
    if (block.width != Width) return scatter_for_width<T, WithDots, Width - 1>(block);
  }
  scatter_rows<T, Width, WithDots>(block);
}

template <class T>
void scatter(const ScatterBlock& block) {
  (block.partner != nullptr ? scatter_for_width<T, true> : scatter_for_width<T, false>)(block);
}

}  // namespace sparsel::cpu::SPARSEL_ISA

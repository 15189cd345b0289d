// Adds narrow rows straight into the result, for entries that come in no order. See cpu/scatter.h.
#pragma once

#include "cpu/dense/layer_kernels.h"
#include "cpu/simd/across_row.h"
#include "cpu/simd/elements.h"

namespace sparsel::cpu::SPARSEL_ISA {

/// A width of 0 is taken from the block.
template <class T, int64_t FixedWidth>
SPARSEL_INLINE void scatter_rows(const ScatterBlock block) {
  constexpr int64_t kAhead = 16;
  const int64_t width = FixedWidth > 0 ? FixedWidth : block.width;
  const auto* table = static_cast<const T*>(block.table);
  const auto* weights = static_cast<const T*>(block.weights);
  T* out = static_cast<T*>(block.out);
  for (int64_t at = 0; at < block.entries; ++at) {
    if (FixedWidth != 1 && at + kAhead < block.entries) {
      __builtin_prefetch(out + block.keys[at + kAhead] * width, 1);
      __builtin_prefetch(table + block.ids[at + kAhead] * width);
    }
    const T weight = weights != nullptr ? weights[at] : 1;
    const T* from = table + block.ids[at] * width;
    T* to = out + block.keys[at] * width;
    across_row<T>(width, [=](auto lanes, int64_t column) SPARSEL_INLINE_LAMBDA {
      store<lanes()>(to + column,
                     load<lanes()>(to + column) + weight * load<lanes()>(from + column));
    });
  }
}

template <class T>
void scatter(const ScatterBlock& block) {
  if (block.width == 1) return scatter_rows<T, 1>(block);
  if (block.width == 16) return scatter_rows<T, 16>(block);
  scatter_rows<T, 0>(block);
}

}  // namespace sparsel::cpu::SPARSEL_ISA

// A segment's rows are staged end to end, so that the exponential fills its vectors at any width.
#pragma once

#include "cpu/dense/layer_kernels.h"
#include "cpu/simd/across_row.h"
#include "cpu/simd/float_math.h"

namespace sparsel::cpu::SPARSEL_ISA {

/// A width of 0 is taken from the block.
template <int Fixed>
void softmax_segments(const SoftmaxBlock block) {
  constexpr int64_t kAhead = 12;
  const int64_t width = Fixed > 0 ? Fixed : block.width;
  const int64_t prefetched = width < 128 ? width : 128;
  float* __restrict highest = block.work;
  float* __restrict sums = highest + width;
  float* __restrict totals = sums + width;
  float* __restrict staged = totals + width;
  // Sets into[i] = step(from[i], with[i]) across a row.
  const auto combine = [&](float* into, const float* from, const float* with,
                           const auto& step) SPARSEL_INLINE_LAMBDA {
    across_row<float, Fixed>(width, [&](auto lanes, int64_t at) SPARSEL_INLINE_LAMBDA {
      store<lanes()>(into + at, step(load<lanes()>(from + at), load<lanes()>(with + at)));
    });
  };
  const auto larger = [](auto left, auto right) { return left > right ? left : right; };
  const auto minus = [](auto left, auto right) { return left - right; };
  const auto plus = [](auto left, auto right) { return left + right; };
  const auto times = [](auto left, auto right) { return left * right; };
  const auto first_of = [](auto left, auto /*right*/) { return left; };
  const auto zero = [](auto left, auto /*right*/) { return decltype(left){}; };
  const auto inverse = [](auto left, auto /*right*/) { return 1 / left; };
  const auto given = [&](int64_t entry) { return block.table + block.order[entry] * width; };
  const auto result = [&](int64_t entry) { return block.out + block.order[entry] * width; };

  for (int64_t segment = 0; segment < block.segments; ++segment) {
    const int64_t begin = block.ptr[segment];
    const int64_t end = block.ptr[segment + 1];
    if (begin == end) continue;
    combine(highest, given(begin), highest, first_of);
    combine(totals, totals, totals, zero);
    for (int64_t entry = begin; entry < end; ++entry) {
      const int64_t next = entry + kAhead < block.entries ? entry + kAhead : entry;
      for (int64_t at = 0; at < prefetched; at += kCacheLine / sizeof(float)) {
        __builtin_prefetch(given(next) + at);
        __builtin_prefetch(result(next) + at, 1);
      }
      combine(highest, given(entry), highest, larger);
    }
    // The last rows stay staged until the total is known, and any before them wait in the result.
    int64_t first = begin;
    for (;; first += block.staged_rows) {
      const int64_t rows = end - first < block.staged_rows ? end - first : block.staged_rows;
      for (int64_t row = 0; row < rows; ++row) {
        combine(staged + row * width, given(first + row), highest, minus);
      }
      store<kFloatLanes>(staged + rows * width, FloatMath::Value{});
      for (int64_t at = 0; at < rows * width; at += kFloatLanes) {
        store<kFloatLanes>(staged + at, FloatMath::exp(load<kFloatLanes>(staged + at)));
      }
      combine(sums, sums, sums, zero);
      for (int64_t row = 0; row < rows; ++row) combine(sums, staged + row * width, sums, plus);
      combine(totals, totals, sums, plus);
      if (first + rows == end) break;
      for (int64_t row = 0; row < rows; ++row) {
        combine(result(first + row), staged + row * width, sums, first_of);
      }
    }
    combine(totals, totals, totals, inverse);
    for (int64_t entry = begin; entry < first; ++entry) {
      combine(result(entry), result(entry), totals, times);
    }
    for (int64_t entry = first; entry < end; ++entry) {
      combine(result(entry), staged + (entry - first) * width, totals, times);
    }
  }
}

inline void softmax(const SoftmaxBlock& block) {
  switch (block.width) {
    case 1:
      return softmax_segments<1>(block);
    case 4:
      return softmax_segments<4>(block);
    case 8:
      return softmax_segments<8>(block);
    default:
      return softmax_segments<0>(block);
  }
}

}  // namespace sparsel::cpu::SPARSEL_ISA

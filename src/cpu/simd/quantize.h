// Row-wise quantization, to the same bytes as FBGEMM's.
#pragma once

#include <cmath>

#include "cpu/simd/row_loops.h"
#include "cpu/simd_kernels.h"

namespace sparsel::cpu::SPARSEL_ISA {

struct Range {
  float min;
  float max;
};

/// Of the elements that are not NaN.
template <class T>
SPARSEL_INLINE Range range_of(const T* row, int64_t width) {
  Range range{INFINITY, -INFINITY};
  auto lows = broadcast<kFloatLanes>(range.min);
  auto highs = broadcast<kFloatLanes>(range.max);
  const auto widen = [](auto& low, auto& high, auto other_low, auto other_high) {
    low = other_low < low ? other_low : low;
    high = other_high > high ? other_high : high;
  };
  int64_t at = 0;
  for (; at + kFloatLanes <= width; at += kFloatLanes) {
    const auto next = load<kFloatLanes>(row + at);
    widen(lows, highs, next, next);
  }
  for (int lane = 0; lane < kFloatLanes; ++lane)
    widen(range.min, range.max, lows[lane], highs[lane]);
  for (; at < width; ++at) widen(range.min, range.max, load<1>(row + at), load<1>(row + at));
  return range;
}

template <class T>
void quantize(Table rows, int bits, uint8_t* codes, uint8_t* headers, int64_t stride) {
  constexpr int64_t kChunk = 256;
  const auto top = static_cast<float>((1 << bits) - 1);
  const int per_byte = 8 / bits;
  const T* row = static_cast<const T*>(rows.data);
  for (int64_t left = rows.rows; left > 0;
       --left, row += rows.width, codes += stride, headers += stride) {
    const Range range = range_of(row, rows.width);
    const float bias = round_to<Float16, 1>(range.min);
    float scale = round_to<Float16, 1>((range.max - bias) / top);
    if (scale == 0) scale = 1;
    store_raw(headers, encode<1>(Float16{}, scale));
    store_raw(headers + 2, encode<1>(Float16{}, bias));

    const float inverse = 1 / scale;
    for (int64_t first = 0; first < rows.width; first += kChunk) {
      const int64_t count = rows.width - first < kChunk ? rows.width - first : kChunk;
      uint32_t levels[kChunk + 4];
      for_each_vector(count, [&]<int Lanes>(int64_t at) SPARSEL_INLINE_LAMBDA {
        Floats<Lanes> level = (load<Lanes>(row + first + at) - bias) * inverse;
        level = level > 0 ? level : Floats<Lanes>{};
        level = level < top ? level : broadcast<Lanes>(top);
        // Floats from 2^23 on are whole, so this sum rounds to even and holds the code in its low
        // bits.
        store_raw(levels + at, bits_as<Words<Lanes>>(level + 0x1p23F) & 0xFFU);
      });
      store_raw(levels + count, Words<4>{});
      uint8_t* out = codes + first / per_byte;
      const auto pack = [&]<int PerByte>() SPARSEL_INLINE_LAMBDA {
        for (int64_t byte = 0; byte < (count + PerByte - 1) / PerByte; ++byte) {
          uint32_t packed = 0;
          SPARSEL_UNROLL
          for (int i = 0; i < PerByte; ++i)
            packed |= levels[byte * PerByte + i] << (i * 8 / PerByte);
          out[byte] = static_cast<uint8_t>(packed);
        }
      };
      if (bits == 8) pack.template operator()<1>();
      if (bits == 4) pack.template operator()<2>();
      if (bits == 2) pack.template operator()<4>();
    }
  }
}

}  // namespace sparsel::cpu::SPARSEL_ISA

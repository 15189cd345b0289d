// A matrix product whose operands are read where they lie, as small ones do not pay for packing.
#pragma once

#include "cpu/dense/layer_kernels.h"
#include "cpu/simd/across_row.h"

namespace sparsel::cpu::SPARSEL_ISA {

/// Some terms of every sum, for a band of the result.
template <class T>
struct ProductBand {
  /// Rows by Count vectors of the result stay in registers.
  template <int Rows, int Lanes, int Count>
  SPARSEL_INLINE void tile(int64_t column) const {
    using V = Vector<T, Lanes>;
    V sums[Rows][Count]{};
    const T* factors = left;
    const T* terms = right + column;
    for (int64_t step = 0; step < depth; ++step, factors += depth_stride, terms += width) {
      SPARSEL_UNROLL
      for (int row = 0; row < Rows; ++row) {
        SPARSEL_UNROLL
        for (int at = 0; at < Count; ++at) {
          sums[row][at] += factors[row * row_stride] * load_raw<V>(terms + at * Lanes);
        }
      }
    }
    SPARSEL_UNROLL
    for (int row = 0; row < Rows; ++row) {
      SPARSEL_UNROLL
      for (int at = 0; at < Count; ++at) {
        T* place = out + row * width + column + at * Lanes;
        store_raw(place, adds ? load_raw<V>(place) + sums[row][at] : sums[row][at]);
      }
    }
  }

  /// Takes as many bands of this height as `rows` holds.
  template <int Rows>
  SPARSEL_INLINE void advance(int64_t& rows) {
    constexpr int kLanes = kFullLanes<T>;
    constexpr int kCount = Rows > 2 ? 2 : 4;
    for (; rows >= Rows; rows -= Rows, left += Rows * row_stride, out += Rows * width) {
      int64_t column = 0;
      for (; column + kCount * kLanes <= width; column += kCount * kLanes) {
        tile<Rows, kLanes, kCount>(column);
      }
      const auto rest = [&](auto lanes, int64_t at)
                            SPARSEL_INLINE_LAMBDA { tile<Rows, lanes(), 1>(at); };
      across_row<T>(width, rest, column);
    }
  }

  const T* left;
  int64_t row_stride;
  int64_t depth_stride;
  const T* right;
  T* out;
  int64_t depth;
  int64_t width;
  bool adds;
};

template <class T>
void multiply(const SmallProduct& product) {
  constexpr int64_t kDepth = 128;  // Keeps `right` in the cache, and long sums exact.
  for (int64_t first = 0; first == 0 || first < product.depth; first += kDepth) {
    ProductBand<T> band{static_cast<const T*>(product.left) + first * product.depth_stride,
                        product.row_stride,
                        product.depth_stride,
                        static_cast<const T*>(product.right) + first * product.width,
                        static_cast<T*>(product.out),
                        product.depth - first < kDepth ? product.depth - first : kDepth,
                        product.width,
                        first > 0};
    int64_t rows = product.rows;
    band.template advance<6>(rows);
    band.template advance<2>(rows);
    band.template advance<1>(rows);
  }
}

}  // namespace sparsel::cpu::SPARSEL_ISA

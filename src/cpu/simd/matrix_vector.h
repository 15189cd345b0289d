// Products of a matrix and a vector, for which a BLAS's gemm would first copy the whole matrix.
#pragma once

#include "cpu/dense/simd_kernels.h"
#include "cpu/simd/across_row.h"
#include "cpu/simd/row_loops.h"

namespace sparsel::cpu::SPARSEL_ISA {

/// Calls step(Width<count>, first row) for bands of rows, which are read side by side.
template <class Step>
SPARSEL_INLINE void for_each_band(int64_t rows, const Step& step) {
  constexpr int kBand = 4;
  int64_t row = 0;
  for (; row + kBand <= rows; row += kBand) step(Width<kBand>{}, row);
  for (; row < rows; ++row) step(Width<1>{}, row);
}

inline void add_dots(const MatrixVector& given) {
  const MatrixVector job = given;
  for_each_band(job.rows, [&]<int Count>(Width<Count>, int64_t first) SPARSEL_INLINE_LAMBDA {
    const float* rows = job.matrix + first * job.stride;
    Floats<kFloatLanes> sums[Count] = {};
    int64_t at = 0;
    for (; at + kFloatLanes <= job.columns; at += kFloatLanes) {
      SPARSEL_UNROLL
      for (int row = 0; row < Count; ++row) {
        sums[row] +=
            load<kFloatLanes>(rows + row * job.stride + at) * load<kFloatLanes>(job.vector + at);
      }
    }
    SPARSEL_UNROLL
    for (int row = 0; row < Count; ++row) {
      float sum = sum_lanes<float, kFloatLanes>(sums[row]);
      for (int64_t rest = at; rest < job.columns; ++rest) {
        sum += rows[row * job.stride + rest] * job.vector[rest];
      }
      job.sums[first + row] += sum;
    }
  });
}

inline void add_weighted_rows(const MatrixVector& given) {
  const MatrixVector job = given;
  for_each_band(job.rows, [&]<int Count>(Width<Count>, int64_t first) SPARSEL_INLINE_LAMBDA {
    const float* rows = job.matrix + first * job.stride;
    float weights[Count];
    SPARSEL_UNROLL
    for (int row = 0; row < Count; ++row) weights[row] = job.vector[first + row];
    across_row<float>(job.columns, [&]<int Lanes>(Width<Lanes>, int64_t at) SPARSEL_INLINE_LAMBDA {
      auto sum = weights[0] * load<Lanes>(rows + at);
      SPARSEL_UNROLL
      for (int row = 1; row < Count; ++row) {
        sum += weights[row] * load<Lanes>(rows + row * job.stride + at);
      }
      store<Lanes>(job.sums + at, load<Lanes>(job.sums + at) + sum);
    });
  });
}

}  // namespace sparsel::cpu::SPARSEL_ISA

// The interaction and its gradient: one small matrix product for each sample, in padded copies that
// stay in the cache. The next sample is fetched meanwhile.
#pragma once

#include "cpu/dense/layer_kernels.h"
#include "cpu/simd/across_row.h"
#include "cpu/simd/elements.h"

namespace sparsel::cpu::SPARSEL_ISA {

inline constexpr int kPanelRows = 4;

template <class Scalar>
struct Matrix {
  SPARSEL_INLINE Scalar* at(int64_t row, int64_t column) const {
    return data + row * stride + column;
  }

  Scalar* data;
  int64_t stride;
};

template <class Scalar, int Count>
SPARSEL_INLINE void multiply_tile(Matrix<Scalar> left, Matrix<Scalar> right, Matrix<Scalar> out,
                                  int64_t row, int64_t column, int64_t depth) {
  constexpr int kLanes = kFullLanes<Scalar>;
  Vector<Scalar, kLanes> sums[kPanelRows][Count]{};
  for (int64_t step = 0; step < depth; ++step) {
    SPARSEL_UNROLL
    for (int i = 0; i < kPanelRows; ++i) {
      const Scalar factor = *left.at(row + i, step);
      SPARSEL_UNROLL
      for (int j = 0; j < Count; ++j) {
        sums[i][j] += factor * load<kLanes>(right.at(step, column + j * kLanes));
      }
    }
  }
  SPARSEL_UNROLL
  for (int i = 0; i < kPanelRows; ++i) {
    SPARSEL_UNROLL
    for (int j = 0; j < Count; ++j) store_raw(out.at(row + i, column + j * kLanes), sums[i][j]);
  }
}

/// kPanelRows rows of left times right, from `row`, in whole vectors that cover `columns`.
template <class Scalar>
__attribute__((noinline)) void multiply_panel(Matrix<Scalar> left, Matrix<Scalar> right,
                                              Matrix<Scalar> out, int64_t row, int64_t columns,
                                              int64_t depth) {
  constexpr int kLanes = kFullLanes<Scalar>;
  int64_t vectors = (columns + kLanes - 1) / kLanes;
  int64_t column = 0;
  // A tile of one vector would wait for its own sums, so four go as two and two.
  for (; vectors >= 3 && vectors != 4; vectors -= 3, column += 3 * kLanes) {
    multiply_tile<Scalar, 3>(left, right, out, row, column, depth);
  }
  for (; vectors >= 2; vectors -= 2, column += 2 * kLanes) {
    multiply_tile<Scalar, 2>(left, right, out, row, column, depth);
  }
  if (vectors == 1) multiply_tile<Scalar, 1>(left, right, out, row, column, depth);
}

/// In blocks of four by four, which may reach into the padding.
template <class Scalar>
__attribute__((noinline)) void transpose(Matrix<Scalar> from, Matrix<Scalar> to, int64_t rows,
                                         int64_t columns) {
  const auto low = [](auto a, auto b) { return __builtin_shufflevector(a, b, 0, 4, 1, 5); };
  const auto high = [](auto a, auto b) { return __builtin_shufflevector(a, b, 2, 6, 3, 7); };
  for (int64_t row = 0; row < rows; row += 4) {
    for (int64_t column = 0; column < columns; column += 4) {
      const auto a = load<4>(from.at(row, column));
      const auto b = load<4>(from.at(row + 1, column));
      const auto c = load<4>(from.at(row + 2, column));
      const auto d = load<4>(from.at(row + 3, column));
      store_raw(to.at(column, row), low(low(a, c), low(b, d)));
      store_raw(to.at(column + 1, row), high(low(a, c), low(b, d)));
      store_raw(to.at(column + 2, row), low(high(a, c), high(b, d)));
      store_raw(to.at(column + 3, row), high(high(a, c), high(b, d)));
    }
  }
}

template <class From, class To>
SPARSEL_INLINE void copy_rows(Matrix<From> from, Matrix<To> to, int64_t rows, int64_t width) {
  for (int64_t row = 0; row < rows; ++row) {
    across_row<Accumulator<To>>(width, [=](auto lanes, int64_t at) SPARSEL_INLINE_LAMBDA {
      store<lanes()>(to.at(row, at), load<lanes()>(from.at(row, at)));
    });
  }
}

/// Asks for the panel that starts at `row` in the sample after `sample`.
template <class T>
SPARSEL_INLINE void prefetch_panel(const T* sample, const Samples& sizes, int64_t row) {
  const int64_t row_bytes = sizes.width * sizeof(T);
  const uintptr_t first = reinterpret_cast<uintptr_t>(sample) + (sizes.features + row) * row_bytes;
  for (int64_t at = 0; at < kPanelRows * row_bytes; at += kCacheLine) prefetch<1>(first + at);
}

template <class T>
void interaction(const Samples& samples) {
  using Scalar = Accumulator<T>;
  const Samples given = samples;  // Stores cannot be thought to change a copy.
  const int64_t padded = given.padded_features * given.padded_width;
  const Matrix<Scalar> rows{static_cast<Scalar*>(given.work), given.padded_width};
  const Matrix<Scalar> columns{rows.data + padded, given.padded_features};
  const Matrix<Scalar> products{columns.data + padded, given.padded_features};
  __builtin_memset(rows.data, 0, 2 * padded * sizeof(Scalar));

  for (int64_t sample = 0; sample < given.count; ++sample) {
    const T* x = static_cast<const T*>(given.x) + sample * given.features * given.width;
    copy_rows(Matrix<const T>{x, given.width}, rows, given.features, given.width);
    transpose(rows, columns, given.features, given.width);
    for (int64_t row = 0; row < given.features; row += kPanelRows) {
      prefetch_panel(x, given, row);
      multiply_panel(rows, columns, products, row, row + kPanelRows, given.width);
    }
    T* out = static_cast<T*>(given.out) + sample * given.pair_count;
    for (int64_t at = 0; at < given.pair_count; ++at) {
      store<1>(out + at, *products.at(given.pairs[at].row, given.pairs[at].column));
    }
  }
}

/// With G the gradient of all products, that of x is (G + G transposed) times x.
template <class T>
void interaction_grad(const Samples& samples) {
  using Scalar = Accumulator<T>;
  const Samples given = samples;
  const int64_t padded = given.padded_features * given.padded_width;
  const Matrix<Scalar> rows{static_cast<Scalar*>(given.work), given.padded_width};
  const Matrix<Scalar> result{rows.data + padded, given.padded_width};
  const Matrix<Scalar> factors{result.data + padded, given.padded_features};
  __builtin_memset(rows.data, 0, padded * sizeof(Scalar));

  for (int64_t sample = 0; sample < given.count; ++sample) {
    const T* x = static_cast<const T*>(given.x) + sample * given.features * given.width;
    const T* grad = static_cast<const T*>(given.grad) + sample * given.pair_count;
    T* out = static_cast<T*>(given.out) + sample * given.features * given.width;
    __builtin_memset(factors.data, 0, given.padded_features * factors.stride * sizeof(Scalar));
    for (int64_t at = 0; at < given.pair_count; ++at) {
      const auto [row, column] = given.pairs[at];
      const Scalar term = load<1>(grad + at);
      *factors.at(row, column) += term;
      *factors.at(column, row) += term;
    }
    copy_rows(Matrix<const T>{x, given.width}, rows, given.features, given.width);
    for (int64_t row = 0; row < given.features; row += kPanelRows) {
      prefetch_panel(x, given, row);
      multiply_panel(factors, rows, result, row, given.width, given.features);
      const int64_t left = given.features - row;
      copy_rows(Matrix<Scalar>{result.at(row, 0), result.stride},
                Matrix<T>{out + row * given.width, given.width},
                left < kPanelRows ? left : kPanelRows, given.width);
    }
  }
}

}  // namespace sparsel::cpu::SPARSEL_ISA

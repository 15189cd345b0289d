// Layer normalization. Rows come from memory once, and further passes find them in the cache. Each
// pass covers a few rows, since within one row every step waits for the sum before it.
#pragma once

#include "cpu/dense/layer_kernels.h"
#include "cpu/simd/across_row.h"
#include "cpu/simd/elements.h"

namespace sparsel::cpu::SPARSEL_ISA {

inline constexpr int kMaxRowsInPass = 16;

template <class T>
SPARSEL_INLINE int64_t rows_in_pass(int64_t width) {
  const int64_t rows = int64_t{4096 / sizeof(T)} / width;
  return rows < 1 ? 1 : (rows > kMaxRowsInPass ? kMaxRowsInPass : rows);
}

/// Takes `Count` means over a row. add(Width<lanes>, column, sums) adds one term to each sum.
template <class Scalar, int Count, class Add>
SPARSEL_INLINE void row_means(int64_t width, Scalar (&means)[Count], const Add& add) {
  constexpr int kLanes = kFullLanes<Scalar>;
  constexpr int kChains = Count == 1 ? 4 : 2;
  Vector<Scalar, kLanes> sums[kChains][Count]{};
  Scalar rest[Count]{};
  int64_t column = 0;
  for (; column + kChains * kLanes <= width; column += kChains * kLanes) {
    SPARSEL_UNROLL
    for (int chain = 0; chain < kChains; ++chain) {
      add(Width<kLanes>{}, column + chain * kLanes, sums[chain]);
    }
  }
  for (; column + kLanes <= width; column += kLanes) add(Width<kLanes>{}, column, sums[0]);
  for (; column < width; ++column) add(Width<1>{}, column, rest);
  SPARSEL_UNROLL
  for (int which = 0; which < Count; ++which) {
    SPARSEL_UNROLL
    for (int chain = 1; chain < kChains; ++chain) sums[0][which] += sums[chain][which];
    means[which] =
        (sum_lanes<Scalar, kLanes>(sums[0][which]) + rest[which]) / static_cast<Scalar>(width);
  }
}

template <class T>
SPARSEL_INLINE Accumulator<T> mean_of(const T* row, int64_t width) {
  Accumulator<T> mean[1];
  row_means(width, mean, [row](auto lanes, int64_t at, auto* sums) SPARSEL_INLINE_LAMBDA {
    sums[0] += load<lanes()>(row + at);
  });
  return mean[0];
}

SPARSEL_INLINE float inverse_root(float number) { return 1 / __builtin_sqrtf(number); }
SPARSEL_INLINE double inverse_root(double number) { return 1 / __builtin_sqrt(number); }

/// Asks for the element that the next pass will find at this place.
template <class T>
SPARSEL_INLINE void prefetch_next_pass(const T* element, int64_t pass_elements) {
  prefetch<1>(reinterpret_cast<uintptr_t>(element) + pass_elements * sizeof(T));
}

template <class T>
void layer_norm(const NormRows& given) {
  using Scalar = Accumulator<T>;
  const int64_t width = given.width;
  const int64_t pass = rows_in_pass<T>(width);
  const auto epsilon = static_cast<Scalar>(given.epsilon);
  const auto* gamma = static_cast<const T*>(given.gamma);
  const auto* beta = static_cast<const T*>(given.beta);
  Scalar means[kMaxRowsInPass];
  Scalar scales[kMaxRowsInPass];

  for (int64_t first = 0; first < given.rows; first += pass) {
    const int64_t rows = given.rows - first < pass ? given.rows - first : pass;
    const T* xs = static_cast<const T*>(given.x) + first * width;
    for (int64_t row = 0; row < rows; ++row) means[row] = mean_of(xs + row * width, width);
    for (int64_t row = 0; row < rows; ++row) {
      const T* x = xs + row * width;
      const Scalar mean = means[row];
      Scalar variance[1];
      row_means(width, variance, [=](auto lanes, int64_t at, auto* sums) SPARSEL_INLINE_LAMBDA {
        const auto centred = load<lanes()>(x + at) - mean;
        sums[0] += centred * centred;
      });
      scales[row] = inverse_root(variance[0] + epsilon);
    }
    for (int64_t row = 0; row < rows; ++row) {
      const T* x = xs + row * width;
      T* out = static_cast<T*>(given.out) + (first + row) * width;
      const Scalar mean = means[row];
      const Scalar scale = scales[row];
      across_row<Scalar>(width, [=](auto lanes, int64_t at) SPARSEL_INLINE_LAMBDA {
        prefetch_next_pass(x + at, pass * width);
        const auto normal = (load<lanes()>(x + at) - mean) * scale;
        store<lanes()>(out + at, normal * load<lanes()>(gamma + at) + load<lanes()>(beta + at));
      });
    }
  }
}

/// With n the normalized row and g = grad * gamma, out = scale * (g - mean(g) - n * mean(g * n)).
template <class T>
void layer_norm_grad(const NormRows& given) {
  using Scalar = Accumulator<T>;
  const int64_t width = given.width;
  const int64_t pass = rows_in_pass<T>(width);
  const auto epsilon = static_cast<Scalar>(given.epsilon);
  const auto* gamma = static_cast<const T*>(given.gamma);
  auto* gamma_sums = static_cast<Scalar*>(given.sums);
  Scalar* beta_sums = gamma_sums + width;
  __builtin_memset(gamma_sums, 0, 2 * width * sizeof(Scalar));
  struct Statistics {
    Scalar mean, scale, mean_g, mean_gn;
  } statistics[kMaxRowsInPass];

  for (int64_t first = 0; first < given.rows; first += pass) {
    const int64_t rows = given.rows - first < pass ? given.rows - first : pass;
    const T* xs = static_cast<const T*>(given.x) + first * width;
    const T* grads = static_cast<const T*>(given.grad) + first * width;
    for (int64_t row = 0; row < rows; ++row) {
      statistics[row].mean = mean_of(xs + row * width, width);
    }
    for (int64_t row = 0; row < rows; ++row) {
      const T* x = xs + row * width;
      const T* grad = grads + row * width;
      const Scalar mean = statistics[row].mean;
      Scalar means[3];
      row_means(width, means, [=](auto lanes, int64_t at, auto* sums) SPARSEL_INLINE_LAMBDA {
        const auto centred = load<lanes()>(x + at) - mean;
        const auto g = load<lanes()>(grad + at) * load<lanes()>(gamma + at);
        sums[0] += centred * centred;
        sums[1] += g;
        sums[2] += g * centred;
      });
      const Scalar scale = inverse_root(means[0] + epsilon);
      statistics[row] = {mean, scale, means[1], means[2] * scale};
    }
    for (int64_t row = 0; row < rows; ++row) {
      const T* x = xs + row * width;
      const T* grad = grads + row * width;
      T* out = static_cast<T*>(given.out) + (first + row) * width;
      const Statistics known = statistics[row];
      across_row<Scalar>(width, [=](auto lanes, int64_t at) SPARSEL_INLINE_LAMBDA {
        prefetch_next_pass(x + at, pass * width);
        prefetch_next_pass(grad + at, pass * width);
        const auto normal = (load<lanes()>(x + at) - known.mean) * known.scale;
        const auto incoming = load<lanes()>(grad + at);
        const auto g = incoming * load<lanes()>(gamma + at);
        store<lanes()>(gamma_sums + at, load<lanes()>(gamma_sums + at) + incoming * normal);
        store<lanes()>(beta_sums + at, load<lanes()>(beta_sums + at) + incoming);
        store<lanes()>(out + at, (g - known.mean_g - normal * known.mean_gn) * known.scale);
      });
    }
  }
}

}  // namespace sparsel::cpu::SPARSEL_ISA

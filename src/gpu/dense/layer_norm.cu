// Up to a block of threads share a row. It comes from memory once, and the further passes find it
// in the cache. The gradients of gamma and beta are sums down the columns, in another kernel.
#include "gpu/backend.h"
#include "gpu/bits.h"
#include "gpu/dense/steps.h"
#include "gpu/dense/values.h"
#include "ops/divisor.h"

namespace sparsel::gpu {
namespace {

template <class Scalar>
struct alignas(2 * sizeof(Scalar)) Moments {
  SPARSEL_DEVICE Scalar normal(Scalar x) const { return (x - mean) * scale; }

  Scalar mean;
  Scalar scale;
};

template <class Scalar, int Size>
struct NormRows {
  using Mine = Values<Scalar, Size>;

  NormRows(const AlignedInput& input, const Shape& shape, double its_epsilon)
      : x(input.elements()),
        width(shape[-1]),
        rows(shape.elements() / width),
        // A thread takes up to four turns, but a row's threads read 32 bytes or more at once.
        thread_bits(std::clamp(bits_below(width / Size) - 2, std::min(bits_below(width / Size), 3),
                               +kBlockBits)),
        epsilon(static_cast<Scalar>(its_epsilon)) {}

  Grid grid() const { return grid_for(rows << thread_bits); }

  SPARSEL_DEVICE int64_t row() const { return thread_index() >> thread_bits; }
  SPARSEL_DEVICE int lane() const { return threadIdx.x & ((1 << thread_bits) - 1); }

  /// Calls visit(column, at) for this thread's part of its row, with `at` counted in the matrix.
  template <class Visit>
  SPARSEL_DEVICE void sweep(const Visit& visit) const {
    const int64_t end = row() < rows ? width : 0;
    SPARSEL_NO_UNROLL
    for (int64_t column = lane() * Size; column < end; column += Size << thread_bits) {
      visit(column, row() * width + column);
    }
  }

  /// Turns each thread's sums into the row's means.
  template <int Count>
  SPARSEL_DEVICE void average(Values<Scalar, Count>& sums) const {
    across_threads(sums, 0, thread_bits, [](auto& mine, const auto& other) {
      combine(dense::Function::kSum, mine, other);
    });
    SPARSEL_UNROLL
    for (int i = 0; i < Count; ++i) sums[i] /= static_cast<Scalar>(width);
  }

  /// The only pass that waits for memory, so it has all of its turns in flight.
  SPARSEL_DEVICE Scalar mean() const {
    constexpr int kDepth = 4;
    const int64_t end = row() < rows ? width : 0;
    const int stride = Size << thread_bits;
    Values<Scalar, 1> total{};
    SPARSEL_NO_UNROLL
    for (int64_t column = lane() * Size; column < end; column += kDepth * stride) {
      Elements::Fetched<Size> fetched[kDepth]{};
      SPARSEL_UNROLL
      for (int turn = 0; turn < kDepth; ++turn) {
        const int64_t mine = column + turn * stride;
        if (mine < end) fetched[turn] = x.fetch<Size>(row() * width + mine);
      }
      SPARSEL_UNROLL
      for (int turn = 0; turn < kDepth; ++turn) {
        const Mine values = x.decode<Scalar, Size>(fetched[turn]);
        SPARSEL_UNROLL
        for (int i = 0; i < Size; ++i) total[0] += values[i];
      }
    }
    average(total);
    return total[0];
  }

  SPARSEL_DEVICE Moments<Scalar> moments(Scalar mean, Scalar variance) const {
    return {mean, 1 / ::sqrt(variance + epsilon)};
  }

  Elements x;
  int64_t width;
  int64_t rows;
  int thread_bits;
  Scalar epsilon;
};

template <class Scalar, int Size>
SPARSEL_KERNEL(kBlockThreads)
void normalize_rows(NormRows<Scalar, Size> rows, Elements gamma, Elements beta, Elements out) {
  const Scalar mean = rows.mean();
  Values<Scalar, 1> variance{};
  rows.sweep([&](int64_t, int64_t at) {
    const auto x = rows.x.template read<Scalar, Size>(at);
    SPARSEL_UNROLL
    for (int i = 0; i < Size; ++i) variance[0] += (x[i] - mean) * (x[i] - mean);
  });
  rows.average(variance);
  const Moments<Scalar> moments = rows.moments(mean, variance[0]);
  rows.sweep([&](int64_t column, int64_t at) {
    auto x = rows.x.template read<Scalar, Size>(at);
    const auto factor = gamma.read<Scalar, Size>(column);
    const auto shift = beta.read<Scalar, Size>(column);
    SPARSEL_UNROLL
    for (int i = 0; i < Size; ++i) x[i] = moments.normal(x[i]) * factor[i] + shift[i];
    out.write(at, x);
  });
}

/// With n the normalized row and g = grad * gamma, out = scale * (g - mean(g) - n * mean(g * n)).
template <class Scalar, int Size>
SPARSEL_KERNEL(kBlockThreads)
void differentiate_rows(NormRows<Scalar, Size> rows, Elements grad, Elements gamma, Elements out,
                        Moments<Scalar>* kept) {
  const auto scaled_grad = [&](int64_t column, int64_t at) {
    auto g = grad.read<Scalar, Size>(at);
    combine(dense::Function::kMultiply, g, gamma.read<Scalar, Size>(column));
    return g;
  };
  const Scalar mean = rows.mean();
  Values<Scalar, 3> means{};
  rows.sweep([&](int64_t column, int64_t at) {
    const auto g = scaled_grad(column, at);
    const auto x = rows.x.template read<Scalar, Size>(at);
    SPARSEL_UNROLL
    for (int i = 0; i < Size; ++i) {
      means[0] += (x[i] - mean) * (x[i] - mean);
      means[1] += g[i];
      means[2] += g[i] * (x[i] - mean);
    }
  });
  rows.average(means);
  const Moments<Scalar> moments = rows.moments(mean, means[0]);
  if (rows.row() < rows.rows && rows.lane() == 0) kept[rows.row()] = moments;
  const Scalar mean_gn = means[2] * moments.scale;
  rows.sweep([&](int64_t column, int64_t at) {
    auto g = scaled_grad(column, at);
    const auto x = rows.x.template read<Scalar, Size>(at);
    SPARSEL_UNROLL
    for (int i = 0; i < Size; ++i) {
      g[i] = (g[i] - means[1] - moments.normal(x[i]) * mean_gn) * moments.scale;
    }
    out.write(at, g);
  });
}

/// A thread sums some columns of one band of rows.
template <class Scalar, int Size>
struct SumBands {
  static constexpr int kRows = 16;

  SPARSEL_DEVICE void operator()(int64_t thread) const {
    const Divisor::Result place = by_columns.divide(thread);
    const auto first = static_cast<int64_t>(place.quotient) * kRows;
    const int64_t end = std::min(first + kRows, rows.rows);
    Pack<Scalar, Size> of_gamma{};
    Pack<Scalar, Size> of_beta{};
    SPARSEL_NO_UNROLL
    for (int64_t row = first; row < end; ++row) {
      const int64_t at = row * rows.width + static_cast<int64_t>(place.remainder) * Size;
      const auto fetched = rows.x.template fetch<Size>(at);
      const Moments<Scalar> known = moments[row];
      const auto incoming = grad.read<Scalar, Size>(at);
      const auto x = rows.x.template decode<Scalar, Size>(fetched);
      SPARSEL_UNROLL
      for (int i = 0; i < Size; ++i) {
        of_gamma.elements[i] += incoming[i] * known.normal(x[i]);
        of_beta.elements[i] += incoming[i];
      }
    }
    gamma_sums[thread] = of_gamma;
    beta_sums[thread] = of_beta;
  }

  NormRows<Scalar, Size> rows;
  Elements grad;
  const Moments<Scalar>* moments;
  Divisor by_columns;
  Pack<Scalar, Size>* gamma_sums;
  Pack<Scalar, Size>* beta_sums;
};

void add_bands(Call& call, const View& sums, const MutableView& out) {
  reduce_elements(call, {.reduction = dense::Reduction::kSum,
                         .arithmetic = dense::arithmetic_of(sums.dtype()),
                         .outer = 1,
                         .length = sums.size() / out.size(),
                         .inner = out.size(),
                         .divisor = 1,
                         .locates = false,
                         .x = {sums.data(), sums.dtype()},
                         .out = {out.mutable_data(), out.dtype()}});
}

template <class Visitor>
void visit_norm_form(const View& x, const Visitor& visitor) {
  visit_float_form(dense::arithmetic_of(x.dtype()), x.shape()[-1] % kWideSize == 0, visitor);
}

}  // namespace

Array layer_norm(Call& call, const View& x, const View& gamma, const View& beta, double epsilon) {
  Array out = call.context().allocate(x.dtype(), x.shape());
  if (out.size() == 0) return out;
  const AlignedInput input(call, x);
  const AlignedInput factors(call, gamma);
  const AlignedInput shifts(call, beta);
  visit_norm_form(x, [&]<class Scalar, int Size>(Values<Scalar, Size>) {
    const NormRows<Scalar, Size> rows(input, x.shape(), epsilon);
    launch<normalize_rows<Scalar, Size>>(call.stream(), rows.grid(), rows, factors.elements(),
                                         shifts.elements(), Elements(out));
  });
  return out;
}

LayerNormGrads layer_norm_grad(Call& call, const View& grad, const View& x, const View& gamma,
                               double epsilon) {
  Context& context = call.context();
  LayerNormGrads out{context.allocate(x.dtype(), x.shape()),
                     context.allocate(x.dtype(), gamma.shape()),
                     context.allocate(x.dtype(), gamma.shape())};
  if (x.size() == 0) {
    fill_zeros(call, out.gamma);
    fill_zeros(call, out.beta);
    return out;
  }
  const AlignedInput input(call, x);
  const AlignedInput incoming(call, grad);
  const AlignedInput factors(call, gamma);
  visit_norm_form(x, [&]<class Scalar, int Size>(Values<Scalar, Size>) {
    using Bands = SumBands<Scalar, Size>;
    const NormRows<Scalar, Size> rows(input, x.shape(), epsilon);
    Scratch<Moments<Scalar>> moments(context, rows.rows);
    launch<differentiate_rows<Scalar, Size>>(call.stream(), rows.grid(), rows, incoming.elements(),
                                             factors.elements(), Elements(out.x), moments.data());
    const int64_t size = ceil_div(rows.rows, Bands::kRows) * rows.width;
    const Array gamma_sums = allocate<Scalar>(context, size);
    const Array beta_sums = allocate<Scalar>(context, size);
    for_each(call, size / Size,
             Bands{rows, incoming.elements(), moments.data(), Divisor(rows.width / Size),
                   gamma_sums.mutable_data<Pack<Scalar, Size>>(),
                   beta_sums.mutable_data<Pack<Scalar, Size>>()});
    add_bands(call, gamma_sums, out.gamma);
    add_bands(call, beta_sums, out.beta);
  });
  return out;
}

const Provides<sparsel::layer_norm, layer_norm> kLayerNorm;
const Provides<sparsel::layer_norm_grad, layer_norm_grad> kLayerNormGrad;

}  // namespace sparsel::gpu

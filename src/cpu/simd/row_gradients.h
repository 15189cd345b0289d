// The optimizers of ops/tables/row_gradients.h.
#pragma once

#include "cpu/simd/row_loops.h"
#include "cpu/simd/stage.h"
#include "cpu/tables/simd_kernels.h"

namespace sparsel::cpu::SPARSEL_ISA {

/// The moments of an idle row decay to subnormal numbers and stick there. On x86 each operation on
/// one takes a hundred cycles or more.
class FlushedSubnormals {
 public:
#ifdef __SSE__
  explicit FlushedSubnormals(bool wanted) : before_(__builtin_ia32_stmxcsr()) {
    constexpr unsigned kFlushResultsAndOperands = 0x8040;
    if (wanted) __builtin_ia32_ldmxcsr(before_ | kFlushResultsAndOperands);
  }
  ~FlushedSubnormals() { __builtin_ia32_ldmxcsr(before_); }

 private:
  unsigned before_;
#else
  explicit FlushedSubnormals(bool /*wanted*/) {}
#endif
};

template <int Lanes>
SPARSEL_INLINE Floats<Lanes> keep(float* state, Floats<Lanes> values) {
  store<Lanes>(state, values);
  return values;
}

/// Updates the states at one place, and gives the direction that the weights go against.
template <StepMethod Method, int Lanes>
SPARSEL_INLINE Floats<Lanes> direction_of(const StepTarget& step, int64_t at, Floats<Lanes> g) {
  using enum StepMethod;
  if constexpr (Method == kSgd) {
    if (step.mean == nullptr) return g;
    const auto mean =
        keep<Lanes>(step.mean + at, step.momentum * load<Lanes>(step.mean + at) + step.gain * g);
    return step.nesterov ? g + step.momentum * mean : mean;
  } else if constexpr (Method == kAdagrad) {
    const auto sum = keep<Lanes>(step.squares + at, load<Lanes>(step.squares + at) + g * g);
    return g / (square_root<Lanes>(sum) + step.eps);
  } else {
    const auto decayed = step.square_kept * load<Lanes>(step.squares + at);
    auto square = keep<Lanes>(step.squares + at, decayed + step.square_gain * g * g);
    if constexpr (Method == kAdam) {
      const auto old = load<Lanes>(step.mean + at);
      const auto mean = keep<Lanes>(step.mean + at, old + step.gain * (g - old));
      if (step.extra != nullptr) {
        const auto most = load<Lanes>(step.extra + at);
        square = keep<Lanes>(step.extra + at, most > square ? most : square);
      }
      return mean / (square_root<Lanes>(square) * step.root_scale + step.eps);
    } else {
      if (step.extra != nullptr) {
        const auto old = load<Lanes>(step.extra + at);
        const auto center = keep<Lanes>(step.extra + at, old + step.square_gain * (g - old));
        square -= center * center;
      }
      const auto scaled = g / (square_root<Lanes>(square) + step.eps);
      if (step.mean == nullptr) return scaled;
      return keep<Lanes>(step.mean + at, step.momentum * load<Lanes>(step.mean + at) + scaled);
    }
  }
}

template <StepMethod Method>
void step_spans(const StepTarget& given_step, const StepSpans& given_spans) {
  constexpr int64_t kAhead = 8;
  // Copies, so that no store can be thought to change them.
  const StepTarget step = given_step;
  const StepSpans spans = given_spans;
  const FlushedSubnormals flushed(step.flushes);
  for (int64_t span = 0; span < spans.count; ++span) {
    if (span + kAhead < spans.count) {
      const int64_t later = spans.rows[span + kAhead];
      prefetch_whole_row(step.weights, later, spans.width, spans.width);
      if (step.mean) prefetch_whole_row(step.mean, later, spans.width, spans.width);
      if (step.squares) prefetch_whole_row(step.squares, later, spans.width, spans.width);
    }
    const int64_t start = spans.rows != nullptr ? spans.rows[span] * spans.width : spans.start;
    const float* grad = spans.grad + span * spans.width;
    for_each_vector(spans.width, [&]<int Lanes>(int64_t at) SPARSEL_INLINE_LAMBDA {
      const auto weight = load<Lanes>(step.weights + start + at);
      auto g = step.sign * load<Lanes>(grad + at);
      if (step.decay != 0) g += step.decay * weight;
      const auto direction = direction_of<Method, Lanes>(step, start + at, g);
      store<Lanes>(step.weights + start + at, step.kept * weight - step.rate * direction);
    });
  }
}

}  // namespace sparsel::cpu::SPARSEL_ISA

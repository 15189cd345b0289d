// Reduces the rows of matrices of scalars.
#pragma once

#include "cpu/dense/simd_kernels.h"
#include "cpu/simd/row_loops.h"
#include "ops/dense/formulas.h"

namespace sparsel::cpu::SPARSEL_ISA {

/// Combiners need no functions, and take vectors of any width.
template <class T, class V>
struct CombinerMath {
  using Scalar = T;
  using Value = V;
};

template <class Scalar, dense::Function Combiner>
class Fold {
 public:
  static void run(const FoldBlock& block) {
    const auto* x = static_cast<const Scalar*>(block.x);
    auto* out = static_cast<Scalar*>(block.out);
    const int64_t length = block.length;
    if (block.stride == 1) {
      for (int64_t at = 0; at < block.count; ++at) out[at] = along_row(x + at * length, length);
      return;
    }
    for (int64_t at = 0; at < block.count * block.width; ++at) out[at] = kNeutral;
    for (int64_t matrix = 0; matrix < block.count; ++matrix, out += block.width) {
      const Scalar* rows = x + matrix * length * block.stride;
      int64_t row = 0;
      for (; row + kBand <= length; row += kBand) {
        add_rows<kBand>(rows + row * block.stride, block.stride, block.width, out);
      }
      for (; row < length; ++row) add_rows<1>(rows + row * block.stride, 0, block.width, out);
    }
  }

 private:
  static constexpr bool kIsFloat = std::is_same_v<Scalar, float>;
  static constexpr int kLanes = kIsFloat ? kFloatLanes : 1;
  /// The rows that are read side by side, for each trip of the results through memory.
  static constexpr int kBand = 8;
  static constexpr Scalar kNeutral = dense::neutral_of<Scalar>(Combiner);

  template <class V>
  SPARSEL_INLINE static V join(V a, V b) {
    return dense::evaluate<Combiner, CombinerMath<Scalar, V>>({a, b});
  }

  template <int Lanes, int Count>
  SPARSEL_INLINE static Vector<Scalar, Lanes> tree(const Scalar* x, int64_t stride) {
    if constexpr (Count == 1) {
      return load_raw<Vector<Scalar, Lanes>>(x);
    } else {
      return join(tree<Lanes, Count / 2>(x, stride),
                  tree<Lanes, Count / 2>(x + Count / 2 * stride, stride));
    }
  }

  template <class V, int... Low>
  SPARSEL_INLINE static auto join_halves(V x, std::integer_sequence<int, Low...> /*lanes*/) {
    return join(__builtin_shufflevector(x, x, Low...),
                __builtin_shufflevector(x, x, (Low + sizeof...(Low))...));
  }

  template <int Lanes>
  SPARSEL_INLINE static Scalar join_lanes(Vector<Scalar, Lanes> x) {
    if constexpr (Lanes == 1) {
      return x;
    } else if constexpr (Lanes == 4) {
      x = join(x, __builtin_shufflevector(x, x, 2, 3, 2, 3));
      return join(x, __builtin_shufflevector(x, x, 1, 1, 1, 1))[0];
    } else {
      return join_lanes<Lanes / 2>(join_halves(x, std::make_integer_sequence<int, Lanes / 2>()));
    }
  }

  SPARSEL_INLINE static Scalar along_row(const Scalar* x, int64_t length) {
    int64_t at = 0;
    Scalar result = kNeutral;
    if (length >= kLanes) {
      auto lanes = broadcast<kLanes>(kNeutral);
      for (; at + 4 * kLanes <= length; at += 4 * kLanes) {
        lanes = join(lanes, tree<kLanes, 4>(x + at, kLanes));
      }
      for (; at + kLanes <= length; at += kLanes) lanes = join(lanes, tree<kLanes, 1>(x + at, 0));
      result = join_lanes<kLanes>(lanes);
    }
    for (; at < length; ++at) result = join(result, x[at]);
    return result;
  }

  template <int Count>
  SPARSEL_INLINE static void add_rows(const Scalar* x, int64_t stride, int64_t width, Scalar* out) {
    const auto step = [=]<int Lanes>(int64_t at) SPARSEL_INLINE_LAMBDA {
      store_raw(out + at, join(tree<Lanes, 1>(out + at, 0), tree<Lanes, Count>(x + at, stride)));
    };
    int64_t at = 0;
    for (; at + kLanes <= width; at += kLanes) step.template operator()<kLanes>(at);
    if constexpr (kLanes > 4) {
      for (; at + 4 <= width; at += 4) step.template operator()<4>(at);
    }
    if constexpr (kLanes > 1) {
      for (; at < width; ++at) step.template operator()<1>(at);
    }
  }
};

template <class Scalar>
void fold(const FoldBlock& block) {
  using enum dense::Function;
  if (block.combiner == kSum) Fold<Scalar, kSum>::run(block);
  if (block.combiner == kMultiply) Fold<Scalar, kMultiply>::run(block);
  if (block.combiner == kMaximum) Fold<Scalar, kMaximum>::run(block);
  if (block.combiner == kMinimum) Fold<Scalar, kMinimum>::run(block);
  if (block.divisor == 1) return;
  const auto divisor = static_cast<Scalar>(block.divisor);
  const int64_t results = block.count * block.width;
  for (int64_t at = 0; at < results; ++at) static_cast<Scalar*>(block.out)[at] /= divisor;
}

}  // namespace sparsel::cpu::SPARSEL_ISA

// Picks the tile for a dtype and a width. The build compiles this file once per instruction set.
#include "cpu/kernels.h"

#include "cpu/simd/gather_dot.h"
#include "cpu/simd/gather_reduce.h"
#include "cpu/simd/scans.h"

namespace sparsel::cpu {
namespace SPARSEL_ISA {
namespace {

template <class T>
constexpr int kFullLanes = kVectorBytes / sizeof(Accumulator<T>);

/// Vectors narrower than 16 bytes are no better than scalars.
template <class T, int Lanes>
constexpr int kFewerLanes = Lanes * sizeof(Accumulator<T>) > 16 ? Lanes / 2 : 1;

/// A reduction, and the most vectors that it keeps in registers.
struct SumFamily {
  template <class Tile>
  using Reducer = Sum<Tile>;
  static constexpr int kMaxCount = 8;
};

template <bool TracksArg>
struct ExtremeFamily {
  template <class Tile>
  using Reducer = Extreme<Tile, TracksArg>;
  static constexpr int kMaxCount = TracksArg ? 4 : 8;
};

template <class Family, class T, int Lanes, int MaxCount, int Count = MaxCount>
ReduceKernel with_count(int64_t count) {
  if constexpr (Count > 1) {
    if (count < Count) return with_count<Family, T, Lanes, MaxCount, Count - 1>(count);
  }
  using Reducer = typename Family::template Reducer<Tile<T, Lanes, Count>>;
  // A row is cut into equal tiles, so small ones come only alone.
  constexpr bool kManyTiles = Lanes == kFullLanes<T> && 2 * Count > MaxCount;
  return gather_reduce<T, reduce_rows<Reducer, kManyTiles>>;
}

template <class Family, class T, int Lanes = kFullLanes<T>>
ReduceKernel for_width(int64_t width) {
  if constexpr (Lanes == 1) {
    return with_count<Family, T, 1, 16 / sizeof(Accumulator<T>) - 1>(width);
  } else {
    if (width < Lanes) return for_width<Family, T, kFewerLanes<T, Lanes>>(width);
    // Features are rarely integers, and wide tiles for them would double the build time.
    constexpr bool kWideTiles = Lanes == kFullLanes<T> && !std::is_integral_v<T>;
    constexpr int kMaxCount = kWideTiles ? Family::kMaxCount : 2;
    const int64_t vectors = (width + Lanes - 1) / Lanes;
    const int64_t tiles = (vectors + kMaxCount - 1) / kMaxCount;
    return with_count<Family, T, Lanes, kMaxCount>((vectors + tiles - 1) / tiles);
  }
}

template <class T>
ReduceKernel for_reduction(Reduce reduce, bool with_arg, int64_t width) {
  if (reduce == Reduce::kSum || reduce == Reduce::kMean) {
    if constexpr (!std::is_integral_v<T>) {
      if (width == 1) return gather_reduce<T, sum_column<T>>;
    }
    return for_width<SumFamily, T>(width);
  }
  return with_arg ? for_width<ExtremeFamily<true>, T>(width)
                  : for_width<ExtremeFamily<false>, T>(width);
}

ReduceKernel reduce_kernel(DType dtype, Reduce reduce, bool with_arg, int64_t width) {
  switch (dtype) {
    case DType::kFloat32:
      return for_reduction<float>(reduce, with_arg, width);
    case DType::kFloat64:
      return for_reduction<double>(reduce, with_arg, width);
    case DType::kFloat16:
      return for_reduction<Float16>(reduce, with_arg, width);
    case DType::kBFloat16:
      return for_reduction<BFloat16>(reduce, with_arg, width);
    case DType::kInt64:
      return for_reduction<int64_t>(reduce, with_arg, width);
    case DType::kInt32:
      return for_reduction<int32_t>(reduce, with_arg, width);
    case DType::kInt16:
      return for_reduction<int16_t>(reduce, with_arg, width);
    case DType::kInt8:
      return for_reduction<int8_t>(reduce, with_arg, width);
    default:
      return for_reduction<uint8_t>(reduce, with_arg, width);
  }
}

template <class T, int Lanes = kFullLanes<T>>
DotKernel dot_for_width(int64_t width) {
  if constexpr (Lanes > 1) {
    if (width < Lanes) return dot_for_width<T, kFewerLanes<T, Lanes>>(width);
  }
  if (width == 1) return gather_dot<T, 1, 1>;
  if constexpr (Lanes == kFullLanes<T>) {
    if (width == 16) return gather_dot<T, Lanes, 16>;
    if (width == 32) return gather_dot<T, Lanes, 32>;
    if (width == 64) return gather_dot<T, Lanes, 64>;
    if (width == 128) return gather_dot<T, Lanes, 128>;
  }
  return gather_dot<T, Lanes>;
}

DotKernel dot_kernel(DType dtype, int64_t width) {
  switch (dtype) {
    case DType::kFloat64:
      return dot_for_width<double>(width);
    case DType::kFloat16:
      return dot_for_width<Float16>(width);
    case DType::kBFloat16:
      return dot_for_width<BFloat16>(width);
    default:
      return dot_for_width<float>(width);
  }
}

}  // namespace
}  // namespace SPARSEL_ISA

extern const Kernels SPARSEL_KERNEL_TABLE{
    .reduce_kernel = SPARSEL_ISA::reduce_kernel,
    .dot_kernel = SPARSEL_ISA::dot_kernel,
    .ids_are_valid = SPARSEL_ISA::ids_are_valid,
    .id_range = SPARSEL_ISA::id_range,
    .order_faults = SPARSEL_ISA::order_faults,
    .or_of_steps = SPARSEL_ISA::or_of_steps,
    .expand_rows = SPARSEL_ISA::expand_rows,
    .mark_run_ends = SPARSEL_ISA::mark_run_ends,
};

}  // namespace sparsel::cpu

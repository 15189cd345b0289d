// Picks the tile for a dtype and a width. The build compiles this file once per instruction set.
#include "cpu/simd_kernels.h"

#include "cpu/simd/gather_dot.h"
#include "cpu/simd/gather_reduce.h"
#include "cpu/simd/scans.h"
#include "cpu/simd/tiling.h"

namespace sparsel::cpu {
namespace SPARSEL_ISA {

extern const ArrayKernels kArrayKernels;
extern const EmbeddingKernels kEmbeddingKernels;
extern const NeighborKernels kNeighborKernels;
const DenseKernels& dense_kernels(DType dtype);
const MessageKernels& message_kernels(DType dtype);

namespace {

template <class T, template <class> class Reducer, int MaxCount>
struct Family {
  using Scalar = Accumulator<T>;
  // Features are rarely integers, and wide tiles for them would double the build time.
  static constexpr int kMaxCount = std::is_integral_v<T> ? 2 : MaxCount;
  template <int Lanes, int Count, bool ManyTiles>
  static constexpr ReduceKernel kKernel =
      gather_reduce<T, reduce_rows<Reducer<Tile<T, Lanes, Count>>, ManyTiles>>;
};

template <class Tile>
using ExtremeAlone = Extreme<Tile, false>;
template <class Tile>
using ExtremeWithArg = Extreme<Tile, true>;

template <class T>
ReduceKernel for_reduction(Reduce reduce, bool with_arg, int64_t width) {
  if (reduce == Reduce::kSum || reduce == Reduce::kMean) {
    if constexpr (!std::is_integral_v<T>) {
      if (width == 1) return gather_reduce<T, sum_column<T>>;
    }
    return kernel_for_width<Family<T, Sum, 8>>(width);
  }
  if (reduce == Reduce::kProduct) return kernel_for_width<Family<T, Product, 2>>(width);
  return with_arg ? kernel_for_width<Family<T, ExtremeWithArg, 4>>(width)
                  : kernel_for_width<Family<T, ExtremeAlone, 8>>(width);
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

template <class T, int Lanes = kFullLanes<Accumulator<T>>>
DotKernel dot_for_width(int64_t width) {
  if constexpr (Lanes > 1) {
    if (width < Lanes) return dot_for_width<T, kFewerLanes<Accumulator<T>, Lanes>>(width);
  }
  if (width == 1) return gather_dot<T, 1, 1>;
  if constexpr (Lanes == kFullLanes<Accumulator<T>>) {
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
    .arrays = &SPARSEL_ISA::kArrayKernels,
    .embedding = &SPARSEL_ISA::kEmbeddingKernels,
    .neighbors = &SPARSEL_ISA::kNeighborKernels,
    .dense = SPARSEL_ISA::dense_kernels,
    .messages = SPARSEL_ISA::message_kernels,
    .reduce_kernel = SPARSEL_ISA::reduce_kernel,
    .dot_kernel = SPARSEL_ISA::dot_kernel,
    .ids_are_valid = SPARSEL_ISA::ids_are_valid,
    .copy_ids = SPARSEL_ISA::copy_ids,
    .id_range = SPARSEL_ISA::id_range,
    .order_faults = SPARSEL_ISA::order_faults,
    .or_of_steps = SPARSEL_ISA::or_of_steps,
    .stage_bounds = SPARSEL_ISA::stage_bounds,
    .expand_rows = SPARSEL_ISA::expand_rows,
    .mark_run_ends = SPARSEL_ISA::mark_run_ends,
};

}  // namespace sparsel::cpu

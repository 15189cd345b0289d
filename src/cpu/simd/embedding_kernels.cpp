// Picks the embedding kernels. The build compiles this file once per instruction set.
#include "cpu/simd/optimizers.h"
#include "cpu/simd/pool.h"
#include "cpu/simd/quantize.h"
#include "cpu/simd/row_gradients.h"
#include "cpu/simd/row_tiles.h"
#include "cpu/simd/slices.h"
#include "cpu/simd/tiling.h"
#include "cpu/tables/simd_kernels.h"

namespace sparsel::cpu::SPARSEL_ISA {
namespace {

template <class T>
struct PlainFamily {
  using Scalar = float;
  static constexpr int kMaxCount = 8;
  template <int Lanes, int Count, bool ManyTiles>
  static constexpr PoolKernel kKernel = pool_rows<RowSum<PlainTile<T, Lanes, Count>>, ManyTiles>;
};

template <RowFormat Format>
struct CodedFamily {
  using Scalar = float;
  static constexpr int kMaxCount = Format == RowFormat::kFloat8 ? 4 : 8;  // It needs the registers.
  template <int Lanes, int Count, bool ManyTiles>
  static constexpr PoolKernel kKernel =
      pool_rows<RowSum<CodedTile<Format, Lanes, Count>>, ManyTiles>;
};

PoolKernel pool_kernel(RowFormat format, int64_t width) {
  switch (format) {
    case RowFormat::kFloat16:
      return kernel_for_width<PlainFamily<Float16>>(width);
    case RowFormat::kBFloat16:
      return kernel_for_width<PlainFamily<BFloat16>>(width);
    case RowFormat::kFloat8:
      return kernel_for_width<CodedFamily<RowFormat::kFloat8>>(width);
    case RowFormat::kInt8:
      return kernel_for_width<CodedFamily<RowFormat::kInt8>>(width);
    case RowFormat::kInt4:
      return kernel_for_width<CodedFamily<RowFormat::kInt4>>(width);
    case RowFormat::kInt2:
      return kernel_for_width<CodedFamily<RowFormat::kInt2>>(width);
    default:
      return kernel_for_width<PlainFamily<float>>(width);
  }
}

template <class Visitor>
auto visit_float(DType dtype, const Visitor& visitor) {
  if (dtype == DType::kFloat16) return visitor(Float16{});
  return dtype == DType::kBFloat16 ? visitor(BFloat16{}) : visitor(float{});
}

template <class T>
void store_row(const void* state, int64_t row, float* values) {
  const auto& target = *static_cast<const RowStore*>(state);
  T* out = static_cast<T*>(target.out) + (row - target.first_row) * target.stride;
  prefetch_whole_row(out, kOutputLookahead, target.width, target.stride);
  for_each_vector(target.width, [=]<int Lanes>(int64_t at) SPARSEL_INLINE_LAMBDA {
    store<Lanes>(out + at, load<Lanes>(values + at));
  });
}

auto store_kernel(DType dtype) {
  return visit_float(dtype, []<class T>(T) { return &store_row<T>; });
}

void dot(const void* state, int64_t row, float* values) {
  const auto& target = *static_cast<const RowDot*>(state);
  const float* grad = target.grad + target.at[row];
  target.out[row] = sum_over_row(target.width, [=]<int Lanes>(int64_t at) SPARSEL_INLINE_LAMBDA {
    return load<Lanes>(values + at) * load<Lanes>(grad + at);
  });
}

template <class Sink>
UpdateKernel sink_kernel(DType dtype) {
  return visit_float(dtype, []<class T>(T) {
    return UpdateKernel{take_gradient<T, Sink>, prefetch_first_groups<T, Sink>};
  });
}

UpdateKernel update_kernel(DType dtype, Method method) {
  switch (method) {
    case Method::kAdagrad:
      return sink_kernel<Adagrad>(dtype);
    case Method::kRowwiseAdagrad:
      return sink_kernel<RowwiseAdagrad>(dtype);
    case Method::kAdam:
      return sink_kernel<Adam>(dtype);
    default:
      return sink_kernel<Sgd>(dtype);
  }
}

template <class Step>
constexpr UpdateKernel kSliceKernel{take_slices<Step>, prefetch_first_slices<Step>};

SliceKernel slice_kernel(SliceMethod method) {
  switch (method) {
    case SliceMethod::kAdagrad:
      return {kSliceKernel<SliceAdagrad>, nullptr};
    case SliceMethod::kRmsprop:
      return {kSliceKernel<SliceRmsprop>, decay_elements<SliceRmsprop>};
    case SliceMethod::kAdam:
      return {kSliceKernel<SliceAdam>, decay_elements<SliceAdam>};
    default:
      return {kSliceKernel<SliceSgd>, nullptr};
  }
}

StepKernel step_kernel(StepMethod method) {
  switch (method) {
    case StepMethod::kAdagrad:
      return step_spans<StepMethod::kAdagrad>;
    case StepMethod::kAdam:
      return step_spans<StepMethod::kAdam>;
    case StepMethod::kRmsprop:
      return step_spans<StepMethod::kRmsprop>;
    default:
      return step_spans<StepMethod::kSgd>;
  }
}

void quantize_any(Table rows, DType dtype, int bits, uint8_t* codes, uint8_t* headers,
                  int64_t stride) {
  visit_float(dtype, []<class T>(T) { return &quantize<T>; })(rows, bits, codes, headers, stride);
}

}  // namespace

extern const EmbeddingKernels kEmbeddingKernels{
    .pool_kernel = pool_kernel,
    .store_kernel = store_kernel,
    .dot = dot,
    .update_kernel = update_kernel,
    .assign_kernel = sink_kernel<Assign>,
    .slice_kernel = slice_kernel,
    .step_kernel = step_kernel,
    .quantize = quantize_any,
};

}  // namespace sparsel::cpu::SPARSEL_ISA

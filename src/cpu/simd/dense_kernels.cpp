// The dense kernels of each dtype. The build compiles this file once per instruction set.
#include "cpu/dense/layer_kernels.h"

#include "cpu/simd/interaction.h"
#include "cpu/simd/layer_norm.h"
#include "cpu/simd/scatter.h"
#include "cpu/simd/small_product.h"
#include "cpu/simd/softmax.h"

namespace sparsel::cpu::SPARSEL_ISA {
namespace {

template <class T>
constexpr DenseKernels kKernelsOf = [] {
  DenseKernels kernels{
      layer_norm<T>, layer_norm_grad<T>, interaction<T>, interaction_grad<T>, nullptr, nullptr,
      softmax};
  if constexpr (!kIsHalf<T>) {
    kernels.scatter = scatter<T>;
    kernels.multiply = multiply<T>;
  }
  return kernels;
}();

}  // namespace

const DenseKernels& dense_kernels(DType dtype) {
  switch (dtype) {
    case DType::kFloat64:
      return kKernelsOf<double>;
    case DType::kFloat16:
      return kKernelsOf<Float16>;
    case DType::kBFloat16:
      return kKernelsOf<BFloat16>;
    default:
      return kKernelsOf<float>;
  }
}

}  // namespace sparsel::cpu::SPARSEL_ISA

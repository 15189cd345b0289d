// The dense kernels of each dtype. The build compiles this file once per instruction set.
#include "cpu/dense/layer_kernels.h"

#include "cpu/simd/interaction.h"
#include "cpu/simd/layer_norm.h"
#include "cpu/simd/scatter.h"

namespace sparsel::cpu::SPARSEL_ISA {
namespace {

template <class T, void (*Scatter)(const ScatterBlock&) = nullptr>
constexpr DenseKernels kKernelsOf{layer_norm<T>, layer_norm_grad<T>, interaction<T>,
                                  interaction_grad<T>, Scatter};

}  // namespace

const DenseKernels& dense_kernels(DType dtype) {
  switch (dtype) {
    case DType::kFloat64:
      return kKernelsOf<double, scatter<double>>;
    case DType::kFloat16:
      return kKernelsOf<Float16>;
    case DType::kBFloat16:
      return kKernelsOf<BFloat16>;
    default:
      return kKernelsOf<float, scatter<float>>;
  }
}

}  // namespace sparsel::cpu::SPARSEL_ISA

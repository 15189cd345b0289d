#pragma once

#include "ops/dense/plans.h"
#include "ops/kernel_list.h"
#include "sparsel/interaction.h"
#include "sparsel/layer_norm.h"

namespace sparsel {

inline constexpr KernelList kDenseKernels{
    Kernel<layer_norm>{"layer_norm"},   Kernel<layer_norm_grad>{"layer_norm_grad"},
    Kernel<interaction>{"interaction"}, Kernel<interaction_grad>{"interaction_grad"},
    Kernel<dense::run_map>{"map"},      Kernel<dense::run_reduce>{"reduce"},
    Kernel<dense::run_copy>{"copy"},    Kernel<dense::run_product>{"matmul"},
    Kernel<dense::gather>{"gather"},    Kernel<dense::scatter>{"scatter"},
};

}  // namespace sparsel

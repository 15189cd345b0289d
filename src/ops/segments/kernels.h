#pragma once

#include "ops/kernel_list.h"
#include "sparsel/extremes.h"
#include "sparsel/grouping.h"
#include "sparsel/products.h"
#include "sparsel/segments.h"
#include "sparsel/softmax.h"
#include "sparsel/unique.h"

namespace sparsel {

inline constexpr KernelList kSegmentKernels{
    Kernel<segment_reduce>{"segment_reduce"},
    Kernel<segment_grad>{"segment_grad"},
    Kernel<segment_grad_rows>{"segment_grad_rows"},
    Kernel<extremes_by_ids>{"extremes_by_ids"},
    Kernel<place_winners>{"place_winners"},
    Kernel<softmax_rows>{"softmax_rows"},
    Kernel<segment_matmul>{"segment_matmul"},
    Kernel<segment_outer>{"segment_outer"},
    Kernel<group_ids>{"group_ids"},
    Kernel<refresh_grouping>{"refresh_grouping"},
    Kernel<unique>{"unique"},
};

}  // namespace sparsel

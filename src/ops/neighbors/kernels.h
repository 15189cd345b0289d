#pragma once

#include "ops/kernel_list.h"
#include "sparsel/neighbors.h"

namespace sparsel {

inline constexpr KernelList kNeighborKernels{
    Kernel<find_neighbors>{"find_neighbors"},
    Kernel<farthest_points>{"farthest_points"},
};

}  // namespace sparsel

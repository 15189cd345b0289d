#pragma once

#include "ops/kernel_list.h"
#include "ops/tables/slices.h"
#include "sparsel/embedding.h"

namespace sparsel {

inline constexpr KernelList kTableKernels{
    Kernel<lookup>{"lookup"},
    Kernel<lookup_weights_grad>{"lookup_weights_grad"},
    Kernel<lookup_tables_grad>{"lookup_tables_grad"},
    Kernel<update_tables>{"update_tables"},
    Kernel<quantize_rows>{"quantize_rows"},
    Kernel<apply_slices>{"apply_slices"},
};

}  // namespace sparsel

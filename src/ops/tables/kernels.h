#pragma once

#include "ops/kernel_list.h"
#include "ops/tables/row_gradients.h"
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
    Kernel<sum_rows>{"sum_rows"},
    Kernel<set_rows>{"set_rows"},
    Kernel<step_rows>{"step_rows"},
};

}  // namespace sparsel

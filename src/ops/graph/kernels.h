#pragma once

#include "ops/kernel_list.h"
#include "sparsel/coalesce.h"
#include "sparsel/convert.h"
#include "sparsel/diag.h"
#include "sparsel/messages.h"
#include "sparsel/select.h"
#include "sparsel/spmm.h"
#include "sparsel/spspmm.h"
#include "sparsel/transpose.h"

namespace sparsel {

inline constexpr KernelList kGraphKernels{
    Kernel<spmm>{"spmm"},
    Kernel<spmm_with_arg>{"spmm_with_arg"},
    Kernel<spmm_grads>{"spmm_grads"},
    Kernel<sddmm>{"sddmm"},
    Kernel<extreme_value_grad>{"extreme_value_grad"},
    Kernel<extreme_mat_grad>{"extreme_mat_grad"},
    Kernel<extreme_mat_grad_by_column>{"extreme_mat_grad_by_column"},
    Kernel<reduce_messages>{"reduce_messages"},
    Kernel<write_messages>{"write_messages"},
    Kernel<spspmm>{"spspmm"},
    Kernel<spspmm_sampled>{"spspmm_sampled"},
    Kernel<ind2ptr>{"ind2ptr"},
    Kernel<ptr2ind>{"ptr2ind"},
    Kernel<survey>{"survey"},
    Kernel<fingerprint>{"fingerprint"},
    Kernel<sort_coo>{"sort_coo"},
    Kernel<group_coo>{"group_coo"},
    Kernel<transpose>{"transpose"},
    Kernel<select_rows>{"select_rows"},
    Kernel<filter_entries>{"filter_entries"},
    Kernel<select_edges>{"select_edges"},
    Kernel<set_diag>{"set_diag"},
    Kernel<non_diag_mask>{"non_diag_mask"},
};

}  // namespace sparsel

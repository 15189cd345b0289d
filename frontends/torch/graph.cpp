// The operators on sparse matrices.
#include <array>

#include "binding.h"
#include "families.h"
#include "sparsel/sparsel.h"

namespace sparsel::pytorch {

template <>
constexpr std::tuple kResults<Extremes>{&Extremes::out, &Extremes::arg};
template <>
constexpr std::tuple kResults<Groups>{&Groups::row, &Groups::col, &Groups::ptr, &Groups::carried};

namespace {

Coo coo(Call& call) { return {call.tensor(), call.tensor()}; }
Carry carry(Call& call) { return {call.optional_tensor(), call.flag()}; }
Factor factor(Call& call) { return {csr(call), call.optional_tensor()}; }
Factor valued_factor(Call& call) { return {csr(call), call.tensor()}; }
DType index_dtype(Call& call) { return call.flag() ? DType::kInt32 : DType::kInt64; }

Segments segments(Call& call) {
  return {call.tensor(), call.optional_tensor(), call.optional_tensor(), call.optional_tensor()};
}

Segments plain_segments(Call& call) {
  return {call.tensor(), call.tensor(), call.optional_tensor()};
}

constexpr std::array kOperators{
    Operator{"spmm", "rowptr col? value? order? mat reduce#",
             forward<spmm, segments, tensor, enumerator<Reduce>>},
    Operator{"spmm_with_arg", "rowptr col value? mat reduce#",
             forward<spmm_with_arg, plain_segments, tensor, enumerator<Reduce>>},
    Operator{"sddmm", "rowptr col left right", forward<sddmm, csr, tensor, tensor>},
    Operator{"extreme_value_grad", "col arg grad mat",
             forward<extreme_value_grad, tensor, tensor, tensor, tensor>},
    Operator{"extreme_mat_grad", "col value? arg grad n#",
             forward<extreme_mat_grad, tensor, optional_tensor, tensor, tensor, integer>},
    Operator{"ind2ptr", "ind size#", forward<ind2ptr, tensor, integer>},
    Operator{"ptr2ind", "ptr entries#", forward<ptr2ind, tensor, integer>},
    Operator{"survey", "row? col", forward<survey, optional_tensor, tensor>},
    Operator{"fingerprint", "indices", forward<fingerprint, tensor>},
    Operator{"sort_coo", "row col value? positions# m# n#",
             forward<sort_coo, coo, carry, integer, integer>},
    Operator{"group_coo", "row col value? positions# m# n#",
             forward<group_coo, coo, carry, integer, integer>},
    Operator{"transpose", "rowptr col value? positions# n# int32#",
             forward<transpose, csr, carry, integer, index_dtype>},
    Operator{"select_rows", "rowptr col value? positions# index",
             forward<select_rows, csr, carry, tensor>},
    Operator{"filter_entries", "row col value? positions# mask",
             forward<filter_entries, coo, carry, tensor>},
    Operator{"set_diag", "rowptr col value? positions# n# k#",
             forward<set_diag, csr, carry, integer, integer>},
    Operator{"non_diag_mask", "row col m# n# k#",
             forward<non_diag_mask, coo, integer, integer, integer>},
    Operator{"spspmm", "rowptr_a col_a value_a? rowptr_b col_b value_b? n#",
             forward<spspmm, factor, factor, integer>},
    Operator{"spspmm_sampled", "rowptr col rowptr_a col_a value_a rowptr_b col_b value_b n#",
             forward<spspmm_sampled, csr, valued_factor, valued_factor, integer>},
};

}  // namespace

void register_graphs(TorchLibraryOpaque* library) { register_all<kOperators>(library); }

}  // namespace sparsel::pytorch

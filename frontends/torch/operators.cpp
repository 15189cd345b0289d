// Reads each operator's arguments off the stack and calls the core. Braces fix the order of
// reading.
#include "operators.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "call.h"
#include "sparsel/sparsel.h"

namespace sparsel::pytorch {
namespace {

Csr csr(Call& call) { return {call.tensor(), call.tensor()}; }
Coo coo(Call& call) { return {call.tensor(), call.tensor()}; }
Carry carry(Call& call) { return {call.optional_tensor(), call.flag()}; }
Factor factor(Call& call) { return {csr(call), call.optional_tensor()}; }
Factor valued_factor(Call& call) { return {csr(call), call.tensor()}; }

Reduce reduce(Call& call) {
  return static_cast<Reduce>(std::min<uint64_t>(call.integer(), UINT8_MAX));
}

void give(Call& call, Array result) { call.give(std::move(result)); }
void give(Call& call, uint64_t result) { call.give_integer(result); }
void give(Call& call, Extremes result) { call.give(std::move(result.out), std::move(result.arg)); }

void give(Call& call, CsrArrays result) {
  call.give(std::move(result.rowptr), std::move(result.col), std::move(result.carried));
}

void give(Call& call, CooArrays result) {
  call.give(std::move(result.row), std::move(result.col), std::move(result.carried));
}

void give(Call& call, Groups result) {
  call.give(std::move(result.row), std::move(result.col), std::move(result.ptr),
            std::move(result.carried));
}

View tensor(Call& call) { return call.tensor(); }
std::optional<View> optional_tensor(Call& call) { return call.optional_tensor(); }
int64_t integer(Call& call) { return call.integer(); }
DType index_dtype(Call& call) { return call.flag() ? DType::kInt32 : DType::kInt64; }

Segments segments(Call& call) {
  return {call.tensor(), call.optional_tensor(), call.optional_tensor(), call.optional_tensor()};
}

Segments plain_segments(Call& call) {
  return {call.tensor(), call.tensor(), call.optional_tensor()};
}

/// Calls `Function` with the context and with what each reader takes from the stack.
template <auto Function, auto... Readers>
void forward(Call& call) {
  const std::tuple arguments{Readers(call)...};
  give(call, std::apply([&](const auto&... read) { return Function(call.context(), read...); },
                        arguments));
}

struct Operator {
  const char* name;
  const char* parameters;
  void (*run)(Call&);
};

constexpr std::array kOperators{
    Operator{"spmm", "rowptr col? value? order? mat reduce#",
             forward<spmm, segments, tensor, reduce>},
    Operator{"spmm_with_arg", "rowptr col value? mat reduce#",
             forward<spmm_with_arg, plain_segments, tensor, reduce>},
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

/// Torch gives a kernel no pointer of its own, so each operator needs a function.
template <size_t Index>
void boxed(uint64_t* stack, uint64_t arguments, uint64_t /*results*/) {
  Call call(kOperators[Index].name, kOperators[Index].parameters, stack, arguments);
  kOperators[Index].run(call);
}

template <size_t... Index>
void register_each(TorchLibraryOpaque* library, std::index_sequence<Index...> /*indices*/) {
  (check_status(torch_library_impl(library, kOperators[Index].name, boxed<Index>, kAbiVersion),
                "register a kernel"),
   ...);
}

}  // namespace

void register_operators(const char* dispatch_key) {
  TorchLibraryOpaque* library = nullptr;  // Never freed: the kernels stay for the process's life.
  check_status(aoti_torch_library_init_impl("sparsel", dispatch_key, "sparsel", 0, &library),
               "open a library");
  register_each(library, std::make_index_sequence<kOperators.size()>());
}

}  // namespace sparsel::pytorch

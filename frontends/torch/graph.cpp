// The operators on sparse matrices.
#include "binding.h"

namespace sparsel::pytorch {

template <>
Factor read(Call& call) {
  return {read<Csr>(call), call.optional_tensor()};
}

template <>
Segments read(Call& call) {
  return {call.tensor(), call.optional_tensor(), call.optional_tensor(), call.optional_tensor()};
}

namespace {

Extremes extremes(Context& context, const Factor& matrix, const View& mat, Reduce reduce) {
  const auto& [rowptr, col] = matrix.pattern;
  return spmm_with_arg(context, {rowptr, col, matrix.value}, mat, reduce);
}

CsrArrays transposed(Context& context, const Csr& matrix, const Carry& carry, int64_t n,
                     bool int32) {
  return transpose(context, matrix, carry, n, int32 ? DType::kInt32 : DType::kInt64);
}

}  // namespace

std::vector<Binding> graph_bindings() {
  return bind(kGraphKernels,
              {adapted<spmm_with_arg, extremes>(), adapted<transpose, transposed>()});
}

}  // namespace sparsel::pytorch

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

/// A schema has no list of structs, so each step is four integers, of which the last holds a
/// double.
template <>
std::vector<Step> read(Call& call) {
  const std::vector<int64_t> words = call.integers();
  require(words.size() % 4 == 0, Argument{"steps"}, " must have four numbers for each step");
  std::vector<Step> steps;
  for (size_t at = 0; at < words.size(); at += 4) {
    const auto operation = static_cast<Operation>(std::min<uint64_t>(words[at], UINT8_MAX));
    steps.push_back(
        {operation, words[at + 1], words[at + 2], std::bit_cast<double>(words[at + 3])});
  }
  return steps;
}

template <>
Messages read(Call& call) {
  return {call.tensors(), call.integers(), call.tensors(), read<std::vector<Step>>(call),
          call.integer(), call.integer()};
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

/// Any operator throws what its device has recorded.
void raise_fault(Context& context, const View& like) {
  ind2ptr(context, {like.data(), DType::kInt64, {0}}, 0);
}

}  // namespace

std::vector<Binding> graph_bindings() {
  return bind(kGraphKernels, {adapted<spmm_with_arg, extremes>(), adapted<transpose, transposed>(),
                              adapted<ind2ptr, raise_fault>("raise_fault")});
}

}  // namespace sparsel::pytorch

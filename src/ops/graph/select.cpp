#include "sparsel/select.h"

#include "ops/backend.h"
#include "ops/checks.h"
#include "ops/errors.h"

namespace sparsel {

CsrArrays select_rows(Context& context, const Csr& matrix, const Carry& carry, const View& index) {
  return run_operator<select_rows>(context, [&](auto kernel) {
    check_csr(matrix);
    check_carry(carry, matrix.col.size());
    check_vector("index", index);
    return kernel(context, matrix, carry, index);
  });
}

CooArrays filter_entries(Context& context, const Coo& entries, const Carry& carry,
                         const View& mask) {
  return run_operator<filter_entries>(context, [&](auto kernel) {
    check_coo(entries);
    check_carry(carry, entries.col.size());
    check_dtype("mask", mask, std::array{DType::kBool});
    check_shape("mask", mask, entries.col.shape());
    return kernel(context, entries, carry, mask);
  });
}

SelectedEdges select_edges(Context& context, const View& edges, const std::optional<View>& mask,
                           int64_t loops, bool positions) {
  return run_operator<select_edges>(context, [&](auto kernel) {
    check_dtype("edges", edges, kInt64);
    require(edges.shape().rank() == 2 && edges.shape()[0] == 2, Argument{"edges"},
            " must have two rows, but has shape ", edges.shape());
    if (mask) {
      check_dtype("mask", *mask, std::array{DType::kBool});
      check_shape("mask", *mask, {edges.shape()[1]});
    }
    check_count("loops", loops);
    return kernel(context, edges, mask, loops, positions);
  });
}

}  // namespace sparsel

#include "sparsel/diag.h"

#include "ops/backend.h"
#include "ops/checks.h"
#include "ops/errors.h"
#include "ops/shapes.h"

namespace sparsel {

CsrArrays set_diag(Context& context, const Csr& matrix, const Carry& carry, int64_t n, int64_t k) {
  return run_operator<set_diag>(context, [&](auto kernel) {
    check_csr(matrix);
    check_size("n", n);
    check_carry(carry, matrix.col.size() + Diagonal(matrix.rows(), n, k).length);
    return kernel(context, matrix, carry, n, k);
  });
}

Array non_diag_mask(Context& context, const Coo& entries, int64_t m, int64_t n, int64_t k) {
  return run_operator<non_diag_mask>(context, [&](auto kernel) {
    check_coo(entries);
    check_size("m", m);
    check_size("n", n);
    check_pointer_count("the diagonal's length", Diagonal(m, n, k).length);
    return kernel(context, entries, m, n, k);
  });
}

}  // namespace sparsel

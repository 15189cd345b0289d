#include "sparsel/transpose.h"

#include <algorithm>

#include "ops/backend.h"
#include "ops/checks.h"
#include "ops/errors.h"

namespace sparsel {

CsrArrays transpose(Context& context, const Csr& matrix, const Carry& carry, int64_t n,
                    DType index_dtype) {
  return run_operator<transpose>(context, [&](auto kernel) {
    check_csr(matrix, kIndexDTypes);
    check_carry(carry, matrix.col.size());
    check_pointer_count("n", n);
    const bool fits_int32 = std::max(matrix.rows(), matrix.col.size()) <= INT32_MAX;
    require(index_dtype == DType::kInt64 || (index_dtype == DType::kInt32 && fits_int32),
            "index_dtype ", index_dtype, " does not suit ", matrix.rows(), " rows with ",
            matrix.col.size(), " entries");
    return kernel(context, matrix, carry, n, index_dtype);
  });
}

}  // namespace sparsel

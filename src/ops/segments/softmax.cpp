#include "sparsel/softmax.h"

#include "ops/backend.h"
#include "ops/checks.h"

namespace sparsel {

Array softmax_rows(Context& context, const View& ptr, const View& order, const View& table) {
  return run_operator<softmax_rows>(context, [&](auto kernel) {
    check_pointer_vector("ptr", ptr);
    check_dtype("table", table, kOnlyFloat32);
    check_rank("table", table, 2);
    check_dtype("order", order, std::array{DType::kInt32});
    check_shape("order", order, {table.shape()[0]});
    return kernel(context, ptr, order, table);
  });
}

}  // namespace sparsel

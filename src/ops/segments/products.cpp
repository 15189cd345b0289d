#include "sparsel/products.h"

#include "ops/backend.h"
#include "ops/checks.h"

namespace sparsel {
namespace {

void check_operands(const View& ptr, const View& left, const View& right, int right_rank) {
  check_pointer_vector("ptr", ptr, kIndexDTypes);
  check_dtype("left", left, kWideFloatDTypes);
  check_dtype("right", right, std::array{left.dtype()});
  check_rank("left", left, 2);
  check_rank("right", right, right_rank);
}

}  // namespace

Array segment_matmul(Context& context, const View& ptr, const View& left, const View& right) {
  return run_operator<segment_matmul>(context, [&](auto kernel) {
    check_operands(ptr, left, right, 3);
    check_shape("right", right, {ptr.size() - 1, left.shape()[1], right.shape()[2]});
    return kernel(context, ptr, left, right);
  });
}

Array segment_outer(Context& context, const View& ptr, const View& left, const View& right) {
  return run_operator<segment_outer>(context, [&](auto kernel) {
    check_operands(ptr, left, right, 2);
    check_shape("right", right, {left.shape()[0], right.shape()[1]});
    return kernel(context, ptr, left, right);
  });
}

}  // namespace sparsel

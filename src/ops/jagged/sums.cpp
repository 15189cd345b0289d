#include "sparsel/sums.h"

#include "ops/backend.h"
#include "ops/checks.h"
#include "ops/errors.h"

namespace sparsel {
namespace {

void check_summable(std::string_view name, const View& view) {
  require(view.dtype() != DType::kBool, Argument{name}, " must hold numbers, but has dtype bool");
}

}  // namespace

Array cumsum(Context& context, const View& t_in, Scan scan) {
  return run_operator<cumsum>(context, [&](auto kernel) {
    require(scan <= Scan::kExclusive, Argument{"scan"}, " is ", static_cast<int64_t>(scan),
            ", not a Scan");
    check_summable("t_in", t_in);
    if (scan == Scan::kComplete) {
      check_vector_or_matrix("t_in", t_in);
      check_pointer_count("the length of t_in", t_in.shape()[-1]);
    }
    return kernel(context, t_in, scan);
  });
}

Array segment_sum_csr(Context& context, int64_t batch_size, const View& csr_seg,
                      const View& values) {
  return run_operator<segment_sum_csr>(context, [&](auto kernel) {
    check_size("batch_size", batch_size);
    check_pointer_vector("csr_seg", csr_seg, kIndexDTypes);
    check_summable("values", values);
    return kernel(context, batch_size, csr_seg, values);
  });
}

}  // namespace sparsel

#include "sparsel/spspmm.h"

#include "ops/backend.h"
#include "ops/checks.h"
#include "ops/errors.h"

namespace sparsel {
namespace {

constexpr std::array kValueDTypes{DType::kFloat32, DType::kFloat64, DType::kInt64};

void check_factor(const std::string& suffix, const Factor& factor, DTypes allowed) {
  check_pointer_vector("rowptr" + suffix, factor.pattern.rowptr);
  check_vector("col" + suffix, factor.pattern.col);
  if (!factor.value) return;
  check_dtype("value" + suffix, *factor.value, allowed);
  check_shape("value" + suffix, *factor.value, factor.pattern.col.shape());
}

void check_factors(const Factor& a, const Factor& b, int64_t n) {
  check_size("n", n);
  require(a.value.has_value() == b.value.has_value(), "value_a and value_b go only together");
  check_factor("_a", a, kValueDTypes);
  check_factor("_b", b, std::array{a.value ? a.value->dtype() : DType::kInt64});
}

}  // namespace

CsrArrays spspmm(Context& context, const Factor& a, const Factor& b, int64_t n) {
  return run_operator<spspmm>(context, [&](auto kernel) {
    check_factors(a, b, n);
    return kernel(context, a, b, n);
  });
}

Array spspmm_sampled(Context& context, const Csr& pattern, const Factor& a, const Factor& b,
                     int64_t n) {
  return run_operator<spspmm_sampled>(context, [&](auto kernel) {
    check_csr(pattern);
    check_factors(a, b, n);
    require(a.value.has_value(), "value_a and value_b must be given");
    check_shape("rowptr_a", a.pattern.rowptr, pattern.rowptr.shape());
    return kernel(context, pattern, a, b, n);
  });
}

}  // namespace sparsel

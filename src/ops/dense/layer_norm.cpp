#include "sparsel/layer_norm.h"

#include <cmath>

#include "ops/backend.h"
#include "ops/checks.h"
#include "ops/errors.h"

namespace sparsel {
namespace {

void check_like(std::string_view name, const View& view, const View& x, const Shape& shape) {
  check_dtype(name, view, std::array{x.dtype()});
  check_shape(name, view, shape);
}

void check_norm(const View& x, const View& gamma, double epsilon) {
  check_dtype("x", x, kFloatDTypes);
  require(x.shape().rank() > 0, "x must not be a scalar");
  check_like("gamma", gamma, x, {x.shape()[-1]});
  if (!std::isfinite(epsilon) || epsilon < 0) {
    fail("epsilon must be finite and not negative, but is ", std::to_string(epsilon));
  }
}

}  // namespace

Array layer_norm(Context& context, const View& x, const View& gamma, const View& beta,
                 double epsilon) {
  return run_operator<layer_norm>(context, [&](auto kernel) {
    check_norm(x, gamma, epsilon);
    check_like("beta", beta, x, gamma.shape());
    return kernel(context, x, gamma, beta, epsilon);
  });
}

LayerNormGrads layer_norm_grad(Context& context, const View& grad, const View& x, const View& gamma,
                               double epsilon) {
  return run_operator<layer_norm_grad>(context, [&](auto kernel) {
    check_norm(x, gamma, epsilon);
    check_like("grad", grad, x, x.shape());
    return kernel(context, grad, x, gamma, epsilon);
  });
}

}  // namespace sparsel

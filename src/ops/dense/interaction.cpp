#include "sparsel/interaction.h"

#include "ops/backend.h"
#include "ops/checks.h"
#include "ops/errors.h"
#include "ops/shapes.h"

namespace sparsel {
namespace {

constexpr int64_t kMaxFeatures = int64_t{1} << 30;

void check_features(const View& x, const std::optional<View>& pairs) {
  check_dtype("x", x, kFloatDTypes);
  require(x.shape().rank() == 3, "x must be [batch, features, width], but has shape ", x.shape());
  require(x.shape()[1] <= kMaxFeatures, "x has too many features: its shape is ", x.shape());
  if (pairs) check_vector("pairs", *pairs, kIndexDTypes);
}

}  // namespace

Array interaction(Context& context, const View& x, const std::optional<View>& pairs) {
  return run_operator<interaction>(context, [&](auto kernel) {
    check_features(x, pairs);
    return kernel(context, x, pairs);
  });
}

Array interaction_grad(Context& context, const View& grad, const View& x,
                       const std::optional<View>& pairs) {
  return run_operator<interaction_grad>(context, [&](auto kernel) {
    check_features(x, pairs);
    check_dtype("grad", grad, std::array{x.dtype()});
    check_shape("grad", grad, interaction_shape(x, pairs));
    return kernel(context, grad, x, pairs);
  });
}

}  // namespace sparsel

#include "ops/tables/slices.h"

#include "ops/checks.h"
#include "ops/dense/planning.h"

namespace sparsel {
namespace {

int64_t variables_of(SliceMethod method) {
  if (method == SliceMethod::kSgd) return 1;
  return method == SliceMethod::kAdam ? 3 : 2;
}

const Shape& common_shape(std::span<const MutableView> variables, SliceMethod method) {
  require(std::ssize(variables) == variables_of(method), "this method needs ", variables_of(method),
          " variables, but has ", std::ssize(variables));
  for (int64_t at = 0; at < std::ssize(variables); ++at) {
    check_dtype(item_name("variables", at), variables[at], kOnlyFloat32);
    check_shape(item_name("variables", at), variables[at], variables[0].shape());
  }
  return variables[0].shape();
}

}  // namespace

Array take_rows(Context& context, const View& table, const View& ids) {
  return run_operator("take_rows", [&] {
    require(table.shape().rank() > 0, "the table must not be a scalar");
    check_dtype("ids", ids, kIndexDTypes);
    std::vector<int64_t> sizes(ids.shape().sizes().begin(), ids.shape().sizes().end());
    sizes.insert(sizes.end(), table.shape().sizes().begin() + 1, table.shape().sizes().end());
    Array out = context.allocate(table.dtype(), Shape(sizes));
    if (ids.size() == 0) return out;
    const int64_t width = Shape(table.shape().sizes().subspan(1)).elements();
    kernel_of<dense::gather>(context)(
        context, dense::reshaped(table, {1, 1, table.shape()[0], width}),
        dense::reshaped(ids, {1, ids.size()}), dense::reshaped(out, {1, 1, ids.size(), width}));
    return out;
  });
}

void apply_slices(Context& context, std::span<const MutableView> variables, const View& ids,
                  const View& values, const SliceRule& rule) {
  run_operator<apply_slices>(context, [&](auto kernel) {
    const Shape& shape = common_shape(variables, rule.method);
    require(shape.rank() == 2, "the table must be 2-D, but has shape ", shape);
    check_vector("ids", ids, kIndexDTypes);
    check_dtype("values", values, kOnlyFloat32);
    check_shape("values", values, {ids.size(), shape[1]});
    kernel(context, variables, ids, values, rule);
  });
}

void apply_gradient(Context& context, std::span<const MutableView> variables, const View& gradient,
                    const View& rate, const SliceRule& rule) {
  run_operator("apply_gradient", [&] {
    using enum dense::Function;
    require(rule.method == SliceMethod::kRmsprop || rule.method == SliceMethod::kAdam,
            "the method must be RMSprop or Adam");
    check_shape("gradient", gradient, common_shape(variables, rule.method));
    check_shape("rate", rate, {});
    const MutableView& w = variables.front();
    const MutableView& v = variables.back();
    if (rule.method == SliceMethod::kRmsprop) {
      dense::map(context, {kDecayWithSquare, rule.kept, rule.square_gain}, {v, gradient}, v);
      return dense::map(context, {kRmspropStep, rule.epsilon}, {w, gradient, v, rate}, w);
    }
    const MutableView& m = variables[1];
    dense::map(context, {kMoveToward, rule.mean_gain}, {m, gradient}, m);
    dense::map(context, {kMoveTowardSquare, rule.square_gain}, {v, gradient}, v);
    dense::map(context, {kAdamStep, rule.epsilon}, {w, m, v, rate}, w);
  });
}

}  // namespace sparsel

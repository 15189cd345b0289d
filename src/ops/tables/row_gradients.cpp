#include "ops/tables/row_gradients.h"

#include "ops/backend.h"
#include "ops/checks.h"
#include "ops/tables/row_formats.h"

namespace sparsel {
namespace {

void check_matrix(std::string_view name, const View& view) {
  require(view.shape().rank() == 2, Argument{name}, " must be 2-D, but has shape ", view.shape());
  require(view.shape()[1] <= kMaxTableWidth, Argument{name}, " has width ", view.shape()[1],
          ", but the limit is ", kMaxTableWidth);
}

void check_floats(std::string_view name, const View& view, const Shape& shape) {
  check_dtype(name, view, kOnlyFloat32);
  check_shape(name, view, shape);
}

void check_states(const StepStates& states, StepMethod method, const Shape& shape) {
  using enum StepMethod;
  require(method <= kRmsprop, Argument{"method"}, " is none of the optimizers");
  const bool is_complete = states.squares.has_value() == (method != kSgd) &&
                           (states.mean ? method != kAdagrad : method != kAdam) &&
                           (!states.extra || method == kAdam || method == kRmsprop);
  require(is_complete, "these are not the states of this method");
  if (states.mean) check_floats("mean", *states.mean, shape);
  if (states.squares) check_floats("squares", *states.squares, shape);
  if (states.extra) check_floats("extra", *states.extra, shape);
}

}  // namespace

RowSums sum_rows(Context& context, const View& ids, const std::optional<View>& offsets,
                 const std::optional<View>& weights, const View& grad, int64_t count) {
  return run_operator<sum_rows>(context, [&](auto kernel) {
    check_vector("ids", ids, kIndexDTypes);
    check_matrix("grad", grad);
    if (offsets) check_pointer_vector("offsets", *offsets, kIndexDTypes);
    const int64_t width = grad.shape()[1];
    check_floats("grad", grad, {offsets ? offsets->size() - 1 : ids.size(), width});
    if (weights) check_floats("weights", *weights, {ids.size()});
    check_size("count", count);
    require(count <= (INT64_MAX >> 3) / std::max<int64_t>(width, 1), Argument{"count"}, " is ",
            count, ", which no table can have");
    return kernel(context, ids, offsets, weights, grad, count);
  });
}

void set_rows(Context& context, const MutableView& table, const View& cleared, const View& rows,
              const View& values) {
  run_operator<set_rows>(context, [&](auto kernel) {
    check_matrix("table", table);
    check_vector("cleared", cleared);
    check_vector("rows", rows);
    check_dtype("values", values, std::array{table.dtype()});
    check_shape("values", values, {rows.size(), table.shape()[1]});
    kernel(context, table, cleared, rows, values);
  });
}

void step_rows(Context& context, const MutableView& weights, const StepStates& states,
               const std::optional<View>& ids, const View& values, const StepRule& rule) {
  run_operator<step_rows>(context, [&](auto kernel) {
    check_dtype("weights", weights, kOnlyFloat32);
    check_states(states, rule.method, weights.shape());
    if (ids) {
      check_matrix("weights", weights);
      check_vector("ids", *ids, kIndexDTypes);
    }
    check_floats("values", values, ids ? Shape{ids->size(), weights.shape()[1]} : weights.shape());
    kernel(context, weights, states, ids, values, rule);
  });
}

}  // namespace sparsel

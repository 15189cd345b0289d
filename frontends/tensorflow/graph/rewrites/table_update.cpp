// Keras's Adam and RMSprop on a sparse gradient. They change every row, but one pass is enough, and
// the gradient need not be made dense.
#include <algorithm>

#include "graph/rewrites/keras_update.h"
#include "graph/rewrites/rewrites.h"

namespace sparsel::graph {
namespace {

/// Slices as a dense gradient.
Pattern dense(KerasUpdate& update, Port& node, Pattern slices) {
  return named(node, op("UnsortedSegmentSum", {std::move(slices), update.slice_ids(), any()}));
}

/// Otherwise the gradient would be broadcast, or would drop rows.
void expect_same_shape(Matcher& matcher, Port gradient, Port state) {
  expect(matcher.dims(state) && matcher.dims(state) == matcher.dims(gradient),
         "its gradient and its state are not known to have one shape");
}

/// moment += (gradient - moment) * gain, and the read that follows.
struct Moment {
  bool find(KerasUpdate& adam, Pattern slices, float& gain) {
    const Pattern distance =
        op("Sub", {dense(adam, gradient, std::move(slices)), KerasUpdate::read(before, variable)});
    write = adam.write_before(
        after, op("AssignAddVariableOp", {any(variable), op("Mul", {number(gain), distance})}));
    if (write) expect_same_shape(adam.matcher, gradient, before);
    return bool{write};
  }

  Port variable;
  Port before;
  Port gradient;
  Port write;
  Port after;
};

bool attempt_adam(Pass& pass, Port assign) {
  KerasUpdate adam(pass, assign);
  Moment mean;
  Moment square;
  const Pattern root = op("Sqrt", {KerasUpdate::read(square.after, square.variable)});
  const Pattern change =
      op("RealDiv",
         {op("Mul", {KerasUpdate::read(mean.after, mean.variable), of_rank(0, any(adam.rate))}),
          op("AddV2", {root, number(adam.epsilon)})});
  if (!adam.matcher.matches(assign, op("AssignSubVariableOp", {any(adam.table), change})) ||
      !mean.find(adam, adam.slices(), adam.mean_gain) ||
      !square.find(adam, op("Square", {adam.slices()}), adam.square_gain)) {
    return false;
  }
  adam.fuse("adam", mean.gradient, {mean.variable, square.variable},
            {mean.before, mean.write, mean.after, square.before, square.write, square.after});
  return true;
}

bool attempt_rmsprop(Pass& pass, Port scatter) {
  KerasUpdate rmsprop(pass, scatter);
  Port velocity;
  Port before;
  Port after;
  Port gradient;
  if (!rmsprop.divides_by_root(after, velocity)) return false;
  const Pattern squares =
      op("Mul", {number(rmsprop.square_gain), op("Square", {rmsprop.slices()})});
  const Pattern average =
      op("AddV2", {op("Mul", {number(rmsprop.kept), KerasUpdate::read(before, velocity)}),
                   dense(rmsprop, gradient, squares)});
  const Port write = rmsprop.write_before(after, op("AssignVariableOp", {any(velocity), average}));
  if (!write) return false;
  expect_same_shape(rmsprop.matcher, gradient, before);
  rmsprop.fuse("rmsprop", gradient, {velocity}, {before, write, after});
  return true;
}

/// Tells the user of each dense gradient that is left.
bool explain(Pass& /*pass*/, Port gradient) {
  const auto writes = [](Port port) { return port->op.starts_with("Assign"); };
  const auto later = downstream(gradient,
                                {"AddN", "AddV2", "Sub", "Mul", "AssignVariableOp",
                                 "AssignAddVariableOp", "AssignSubVariableOp"},
                                4);
  if (std::ranges::none_of(later, writes)) return false;
  expect_float32(gradient);
  throw Declined(
      "a sparse gradient is made dense for momentum, amsgrad, centering, a regularizer, tied "
      "weights, accumulation, global clipping or another optimizer");
}

}  // namespace

void fuse_table_updates(Pass& pass) {
  pass.for_each({"AssignSubVariableOp"}, attempt_adam);
  pass.for_each({"ResourceScatterSub"}, attempt_rmsprop);
  pass.for_each({"UnsortedSegmentSum"}, explain);
}

}  // namespace sparsel::graph

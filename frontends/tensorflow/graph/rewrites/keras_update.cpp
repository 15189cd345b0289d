#include "graph/rewrites/keras_update.h"

#include <limits>

namespace sparsel::graph {
namespace {

constexpr int64_t kMaxWidth = int64_t{1} << 24;  // That of the core's tables.

/// True somewhere exactly if `flags` is. A reduction of one element may have become a reshape.
Pattern any_of(Pattern flags) {
  return [flags = std::move(flags)](Matcher& matcher, Port port) {
    for (int rank = 0; rank < 2 && port.is({"Any", "Reshape"}); ++rank) port = port.input(0);
    return matcher.matches(port, flags);
  };
}

}  // namespace

KerasUpdate::KerasUpdate(Pass& running, Port last_write)
    : pass(running), matcher(running.graph()), anchor(last_write) {}

Pattern KerasUpdate::read(Port& node, Port& handle) {
  return named(node, op("ReadVariableOp", {any(handle)}));
}

// Keras divides slices by a dense tensor under a condition: if that tensor holds a zero or a NaN
// anywhere, further rows join in. With a positive epsilon only a diverged model has either.
bool KerasUpdate::divides_by_root(Port& state_read, Port& state) {
  Port root;
  Port all_rows;
  const Pattern divisor =
      named(root, op("Sqrt", {op("AddV2", {read(state_read, state), number(epsilon)})}));
  const Pattern is_singular =
      any_of(op("LogicalOr", {op("Equal", {zeros(), divisor}), op("IsNan", {divisor})}));
  Port predicate;
  const auto branch = [&](int side, Pattern value) {
    return output(side, op("Switch", {std::move(value), named(predicate, is_singular)}));
  };
  const Pattern usual_ids = branch(0, slice_ids());
  const Pattern usual =
      op("RealDiv", {branch(0, scaled_slices()), gather(branch(0, divisor), usual_ids)});
  const Pattern widened_ids = named(all_rows, op("Squeeze", {op("Where", {any()})}));
  const Pattern widened = op("RealDiv", {any(), gather(branch(1, divisor), widened_ids)});
  const Pattern step =
      op("ResourceScatterSub",
         {any(table), op("Merge", {widened_ids, either(op("Cast", {usual_ids}), usual_ids)}),
          op("Merge", {widened, usual})});
  if (!matcher.matches(anchor, step)) return false;
  expect(epsilon >= std::numeric_limits<float>::min(), "its epsilon is not positive");
  return true;
}

bool KerasUpdate::is_adam_step(Average& mean, Average& square) {
  const Pattern root = op("Sqrt", {read(square.after, square.variable)});
  const Pattern change =
      op("RealDiv", {op("Mul", {read(mean.after, mean.variable), of_rank(0, any(rate))}),
                     op("AddV2", {root, number(epsilon)})});
  return matcher.matches(anchor, op("AssignSubVariableOp", {any(table), change}));
}

bool KerasUpdate::moves_toward(Average& average, Pattern target, float& gain) {
  const Pattern distance = op("Sub", {std::move(target), read(average.before, average.variable)});
  average.write = write_before(
      average.after,
      op("AssignAddVariableOp", {any(average.variable), op("Mul", {number(gain), distance})}));
  return bool{average.write};
}

bool KerasUpdate::decays(Average& average, Pattern addend) {
  const Pattern rest = op("Mul", {number(kept), read(average.before, average.variable)});
  average.write = write_before(
      average.after,
      op("AssignVariableOp", {any(average.variable), op("AddV2", {rest, std::move(addend)})}));
  return bool{average.write};
}

void KerasUpdate::expect_same_shape(Port gradient, const Average& average) {
  expect(matcher.dims(average.before) && matcher.dims(average.before) == matcher.dims(gradient),
         "its gradient and its state are not known to have one shape");
}

Port KerasUpdate::write_before(Port state_read, const Pattern& pattern) {
  for (Node* control : state_read->controls) {
    if (matcher.matches(Port{control}, pattern)) return matcher.source(Port{control});
  }
  return {};
}

void KerasUpdate::fuse(std::string_view method, Port user_of_ids, const std::vector<Port>& states,
                       const std::vector<Port>& steps) {
  expect_float32(anchor, "dtype");
  std::vector<Port> inputs{table};
  inputs.insert(inputs.end(), states.begin(), states.end());
  const int64_t variables = std::ssize(inputs);
  expect(std::ssize(std::set(inputs.begin(), inputs.end())) == variables,
         "one variable has two roles in it");
  if (user_of_ids) {
    const auto sizes = matcher.dims(values);
    expect(sizes && sizes->back() <= kMaxWidth, "its rows have more than 2^24 elements");
    inputs.push_back(ids);
  }
  inputs.insert(inputs.end(), {values, rate});

  Fusion fusion = pass.fusion(anchor, user_of_ids ? "_SparselApplySlices" : "_SparselApplyGradient",
                              std::move(inputs));
  if (user_of_ids) fusion.attrs().set_type("Tidx", id_type_of(user_of_ids));
  fusion.attrs()
      .set_text("method", method)
      .set_integer("N", variables)
      .set_number("epsilon", epsilon)
      .set_number("mean_gain", mean_gain)
      .set_number("square_gain", square_gain)
      .set_number("kept", kept);
  fusion.absorb(anchor);
  for (const Port step : steps) fusion.absorb(step);
  fusion.commit();
}

}  // namespace sparsel::graph

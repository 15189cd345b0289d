// The private operators that stand for the steps of Keras's optimizers.
#include <numeric>

#include "kernels/ids.h"
#include "ops/errors.h"
#include "ops/tables/slices.h"
#include "variables.h"

namespace sparsel::tf {
namespace {

/// The first inputs are a variable and its optimizer's state.
struct Update {
  explicit Update(const Attributes& attributes)
      : rule{.method =
                 attributes.choice<SliceMethod>("method", {"sgd", "adagrad", "rmsprop", "adam"}),
             .rate = 0,
             .epsilon = attributes.number("epsilon"),
             .mean_gain = attributes.number("mean_gain"),
             .square_gain = attributes.number("square_gain"),
             .kept = attributes.number("kept")},
        count(static_cast<int>(attributes.integer("N"))) {}

  void with_variables(Call& call, FunctionRef<void(std::span<const MutableView>)> update) const {
    std::vector<int> places(count);
    std::iota(places.begin(), places.end(), 0);
    const Variables variables(call, places, Access::kWrite, DType::kFloat32);
    require(variables.distinct(), "a table and its optimizer's state must be distinct variables");
    std::vector<MutableView> views;
    views.reserve(count);
    for (const int place : places) views.push_back(variables.mutable_view(place));
    update(views);
  }

  SliceRule rule;
  int count;
};

struct ApplySlices : Update {
  using Update::Update;

  void operator()(Call& call) const {
    SliceRule step = rule;
    step.rate = static_cast<float>(call.number(count + 2));
    with_variables(call, [&](std::span<const MutableView> variables) {
      apply_slices(call.context(), variables, call.resident_input(count), call.input(count + 1),
                   step);
    });
  }
};

const Operator<ApplySlices> kApplySlices({
    .name = "_SparselApplySlices",
    .inputs = {"variables: N * resource", "ids: Tidx", "values: float", "rate: float"},
    .attrs = {"method: {'sgd', 'adagrad', 'rmsprop', 'adam'}", "N: int >= 1",
              "Tidx: {int32, int64}", "epsilon: float", "mean_gain: float", "square_gain: float",
              "kept: float"},
    .stateful = true,
});

struct ApplyGradient : Update {
  using Update::Update;

  void operator()(Call& call) const {
    with_variables(call, [&](std::span<const MutableView> variables) {
      apply_gradient(call.context(), variables, call.input(count), call.input(count + 1), rule);
    });
  }
};

const Operator<ApplyGradient> kApplyGradient({
    .name = "_SparselApplyGradient",
    .inputs = {"variables: N * resource", "gradient: float", "rate: float"},
    .attrs = {"method: {'rmsprop', 'adam'}", "N: int >= 1", "epsilon: float", "mean_gain: float",
              "square_gain: float", "kept: float"},
    .stateful = true,
});

const device::Kernels kOnDevice([] {
  device::serve_with_ids<ApplySlices>("_SparselApplySlices", {.on_host = {"variables", "rate"}},
                                      {{"ids", "Tidx"}});
  device::serve<ApplyGradient>("_SparselApplyGradient", {.on_host = {"variables"}});
});

}  // namespace
}  // namespace sparsel::tf

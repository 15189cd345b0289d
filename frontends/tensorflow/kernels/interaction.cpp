#include "sparsel/interaction.h"

#include "operator.h"

namespace sparsel::tf {
namespace {

template <bool WithPairs>
std::optional<View> pairs_at(const Call& call, int input) {
  return WithPairs ? std::optional(call.input(input)) : std::nullopt;
}

template <bool WithPairs>
struct Interaction {
  void operator()(Call& call) const {
    call.set_output(0, interaction(call.context(), call.input(0), pairs_at<WithPairs>(call, 1)));
  }
};

template <bool WithPairs>
struct InteractionGrad {
  void operator()(Call& call) const {
    call.set_output(0, interaction_grad(call.context(), call.input(0), call.input(1),
                                        pairs_at<WithPairs>(call, 2)));
  }
};

const Operator<Interaction<false>> kInteraction({
    .name = "SparselInteraction",
    .inputs = {"x: T"},
    .outputs = {"y: T"},
    .attrs = {kFloatTypes},
    .shapes =
        [](Shapes& shapes) {
          const Sizes x = shapes.input(0, 3);
          shapes.set(0, {x[0], x[1], x[1]});
        },
});

const Operator<InteractionGrad<false>> kInteractionGrad({
    .name = "SparselInteractionGrad",
    .inputs = {"dy: T", "x: T"},
    .outputs = {"dx: T"},
    .attrs = {kFloatTypes},
    .shapes = [](Shapes& shapes) { shapes.set_like(0, 1); },
});

const Operator<Interaction<true>> kInteractionPairs({
    .name = "SparselInteractionPairs",
    .inputs = {"x: T", "pairs: Tidx"},
    .outputs = {"y: T"},
    .attrs = {kFloatTypes, kIndexTypes},
    .shapes = [](Shapes& shapes) { shapes.set(0, {shapes.input(0, 3)[0], shapes.input(1, 1)[0]}); },
});

const Operator<InteractionGrad<true>> kInteractionPairsGrad({
    .name = "SparselInteractionPairsGrad",
    .inputs = {"dy: T", "x: T", "pairs: Tidx"},
    .outputs = {"dx: T"},
    .attrs = {kFloatTypes, kIndexTypes},
    .shapes = [](Shapes& shapes) { shapes.set_like(0, 1); },
});

}  // namespace
}  // namespace sparsel::tf

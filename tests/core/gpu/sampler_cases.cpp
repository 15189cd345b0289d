// The operators that only the CPU has.
#include "comparison.h"
#include "sparsel/bandwidth.h"
#include "sparsel/sampling.h"

namespace sparsel::test {

void refill_samplers(Comparison& comparison) {
  const Pattern pattern = Comparison::ordinary();
  const Ids seeds{7, 2, 9, 5, 2};
  const auto typed = [&](Side& side, std::optional<View> time) {
    return TypedGraph{{{side(seeds), time, {3, 3}}}, {{0, 0, side(pattern), {3, 3}}}};
  };
  comparison.refill_during("sample_columns", [&](Side& side) {
    sample_columns(side, side(pattern), pattern.n, side(seeds), 3, 1);
  });
  comparison.refill_during("sample_block", [&](Side& side) {
    sample_block(side, side(pattern), side(seeds), {3}, true, 1);
  });
  comparison.refill_during("relabel",
                           [&](Side& side) { relabel(side, side(pattern.col), side(seeds)); });
  comparison.refill_during("induced_subgraph", [&](Side& side) {
    induced_subgraph(side, side(pattern), side(seeds), true);
  });
  comparison.refill_during("sample_ego_networks", [&](Side& side) {
    sample_ego_networks(side, side(pattern), side(seeds), 2, {3}, 1);
  });
  comparison.refill_during("sample_neighbors", [&](Side& side) {
    sample_neighbors(side, typed(side, {}), {.hops = 2, .induced = true}, 1);
  });
  comparison.refill_during("sample_neighbors in time", [&](Side& side) {
    sample_neighbors(side, typed(side, side(random_ids(pattern.n, 5))), {2}, 1);
  });
  comparison.refill_during("sample_by_budget",
                           [&](Side& side) { sample_by_budget(side, typed(side, {}), 2, 1); });
  comparison.refill_during("reverse_cuthill_mckee",
                           [&](Side& side) { reverse_cuthill_mckee(side, side(pattern)); });
}

}  // namespace sparsel::test

// The operators that only the CPU has.
#include "comparison.h"
#include "sparsel/bandwidth.h"
#include "sparsel/extremes.h"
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
  const Data weights = fractions(DType::kFloat64, {std::ssize(pattern.col)});
  comparison.refill_during("sample_neighbors from the past", [&](Side& side) {
    TypedGraph graph = typed(side, side(Ids(pattern.n, 1)));
    graph.edge_types[0].time = side(Ids(pattern.col.size(), 1));
    sample_neighbors(side, graph, {2, false, false, true, InTime::kLatest}, 1);
  });
  comparison.refill_during("sample_neighbors by weight", [&](Side& side) {
    TypedGraph graph = typed(side, {});
    graph.edge_types[0].weight = side(weights);
    sample_neighbors(side, graph, {.hops = 2, .disjoint = true}, 1);
  });
  comparison.refill_during("biased_walk", [&](Side& side) {
    biased_walk(side, side(pattern), side(seeds), {5, 100, 0.01, true}, 1);
  });
  comparison.refill_during("match_nodes",
                           [&](Side& side) { match_nodes(side, side(pattern), side(weights), 1); });
  comparison.refill_during("sample_entries", [&](Side& side) {
    sample_entries(side, side(pattern).rowptr, side(seeds), side(seeds), 1);
  });
  comparison.refill_during("extremes_by_ids", [&](Side& side) {
    for (const int64_t width : {1, 8}) {
      const View table = side(fractions(DType::kFloat32, {5, width}));
      const Extremes found = extremes_by_ids(side, side(seeds), table, 10, Reduce::kMax);
      place_winners(side, found.arg, found.out, 5);
    }
  });
  comparison.refill_during("sample_by_budget",
                           [&](Side& side) { sample_by_budget(side, typed(side, {}), 2, 1); });
  comparison.refill_during("reverse_cuthill_mckee",
                           [&](Side& side) { reverse_cuthill_mckee(side, side(pattern)); });
}

}  // namespace sparsel::test

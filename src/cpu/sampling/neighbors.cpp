#include "cpu/backend.h"
#include "cpu/sampling/forest.h"
#include "cpu/sampling/induce.h"
#include "ops/sampling/graph_types.h"

namespace sparsel::cpu {

TypedSample sample_neighbors(Context& context, const TypedGraph& graph,
                             const NeighborOptions& options, uint64_t key) {
  const Random random(key);
  TypedBuilder sample(context, graph, options.hops, NodeTable::Repeat::kFirst);
  std::optional<Forest> forest;
  if (options.disjoint || is_temporal(graph)) {
    forest.emplace(graph, options.in_time, sample);
  } else {
    sample.add_seeds();
  }
  sample.end_hop();

  Drawer drawer(context);
  for (int64_t hop = 0; hop < options.hops; ++hop) {
    sample.for_each_edge_type([&](size_t at, const EdgeType& type, const Adjacency& adjacency) {
      const Rule rule{type.fanouts[hop], options.replace, !options.replace,
                      type.weight ? &*type.weight : nullptr};
      if (rule.count == 0) return;
      const Ids frontier = sample.frontier_nodes(type.target);
      const int64_t first_owner = sample.frontier(type.target).first;
      const Random draws = random.fork(hop).fork(at);
      EdgeList& edges = sample.edges[at];
      const int64_t before = edges.size();
      if (forest) {
        forest->draw(drawer, type, adjacency, frontier, first_owner, rule, draws, edges);
      } else {
        drawer.draw(adjacency, frontier, first_owner, rule, draws, edges);
      }
      sample.tables[type.source].label(edges.neighbor.data() + before, edges.size() - before);
      if (options.induced) edges.resize(0);
    });
    sample.end_hop();
  }

  if (options.induced) {
    Inducer inducer(context);
    sample.for_each_edge_type([&](size_t at, const EdgeType& type, const Adjacency& adjacency) {
      inducer.induce(adjacency, sample.tables[type.target].nodes().all(),
                     sample.tables[type.source], sample.edges[at]);
    });
  }
  TypedSample out = std::move(sample).finish();
  if (forest) {
    for (Array& nodes : out.nodes)
      nodes = forest->ids_of_copies(context, std::move(nodes), options.disjoint);
  }
  return out;
}

const Provides<sparsel::sample_neighbors, sample_neighbors> kSampleNeighbors;

}  // namespace sparsel::cpu

// What the samplers of graphs with node and edge types have in common.
#pragma once

#include <vector>

#include "cpu/sampling/adjacency.h"
#include "cpu/sampling/node_table.h"
#include "sparsel/sampling.h"

namespace sparsel::cpu {

/// A sample while it grows. Its lists are indexed by type.
class TypedBuilder {
 public:
  /// Checks the seeds, but does not add them.
  TypedBuilder(Context& context, const TypedGraph& graph, int64_t hops, NodeTable::Repeat repeat);

  Ids seeds(size_t type) const { return ids_of(seeds_[type]); }
  void add_seeds();

  /// Runs visit(position, edge type, adjacency) for each edge type, and names it in errors.
  void for_each_edge_type(FunctionRef<void(size_t, const EdgeType&, const Adjacency&)> visit) const;

  /// Counts what was added since the last call, which makes those nodes the frontier.
  void end_hop();

  /// The labels of the frontier are first to last - 1.
  struct Frontier {
    int64_t first = 0;
    int64_t last = 0;
  };
  Frontier frontier(int64_t type) const { return frontiers_[type]; }
  Ids frontier_nodes(int64_t type) const;

  TypedSample finish() &&;

  std::vector<NodeTable> tables;
  std::vector<EdgeList> edges;

 private:
  const TypedGraph* graph_;
  std::vector<int64_t> id_bounds_;
  std::vector<Array> seeds_;
  std::vector<Frontier> frontiers_;
  std::vector<int64_t> counted_edges_;
  Array counts_;
  int64_t hop_ = 0;
};

}  // namespace sparsel::cpu

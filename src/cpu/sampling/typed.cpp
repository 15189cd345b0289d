#include "cpu/sampling/typed.h"

#include "ops/sampling/graph_types.h"

namespace sparsel::cpu {
namespace {

/// Only its times, and the edge types that end in it, tell how many nodes a type has.
int64_t id_bound(const TypedGraph& graph, int64_t type) {
  if (const auto& time = graph.node_types[type].time) return time->size();
  int64_t bound = -1;
  for (const EdgeType& edges : graph.edge_types) {
    if (edges.target == type) bound = std::max(bound, edges.incoming.rows());
  }
  return bound < 0 ? kAnyId : bound;
}

}  // namespace

TypedBuilder::TypedBuilder(Context& context, const TypedGraph& graph, int64_t hops,
                           NodeTable::Repeat repeat)
    : graph_(&graph),
      frontiers_(graph.node_types.size()),
      counted_edges_(graph.edge_types.size()),
      counts_(context.allocate(
          DType::kInt64, {std::ssize(graph.node_types) + std::ssize(graph.edge_types), hops + 1})) {
  for_each_type(graph.node_types, [&](size_t at, const NodeType& type) {
    id_bounds_.push_back(id_bound(graph, static_cast<int64_t>(at)));
    seeds_.push_back(checked_ids(context, "seeds", type.seeds, id_bounds_.back()));
    tables.emplace_back(context, repeat);
  });
  while (edges.size() < graph.edge_types.size()) edges.emplace_back(context);
}

void TypedBuilder::add_seeds() {
  for (size_t type = 0; type < tables.size(); ++type) {
    tables[type].reset(seeds(type));
  }
}

void TypedBuilder::for_each_edge_type(
    FunctionRef<void(size_t, const EdgeType&, const Adjacency&)> visit) const {
  for_each_type(graph_->edge_types, [&](size_t at, const EdgeType& type) {
    visit(at, type, Adjacency(type.incoming, id_bounds_[type.source], Adjacency::kCsc));
  });
}

void TypedBuilder::end_hop() {
  int64_t slot = hop_++;
  const auto record = [&](int64_t added) {
    counts_.mutable_data<int64_t>()[slot] = added;
    slot += counts_.shape()[1];
  };
  for (size_t type = 0; type < tables.size(); ++type) {
    frontiers_[type] = {frontiers_[type].last, tables[type].size()};
    record(frontiers_[type].last - frontiers_[type].first);
  }
  for (size_t type = 0; type < edges.size(); ++type) {
    record(edges[type].size() - counted_edges_[type]);
    counted_edges_[type] = edges[type].size();
  }
}

Ids TypedBuilder::frontier_nodes(int64_t type) const {
  const auto [first, last] = frontiers_[type];
  return tables[type].nodes().from(first).first(last - first);
}

TypedSample TypedBuilder::finish() && {
  TypedSample sample{{}, {}, {}, {}, std::move(counts_)};
  for (NodeTable& table : tables) sample.nodes.push_back(std::move(table).finish());
  for (EdgeList& list : edges) {
    sample.source.push_back(std::move(list.neighbor).finish());
    sample.target.push_back(std::move(list.owner).finish());
    sample.edge.push_back(std::move(list.edge).finish());
  }
  return sample;
}

}  // namespace sparsel::cpu

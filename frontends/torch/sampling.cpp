// The samplers, and the orderings of a graph's nodes.
#include "binding.h"

namespace sparsel::pytorch {

template <>
Fanout read(Call& call) {
  return {call.integer(), call.flag()};
}

template <>
WalkOptions read(Call& call) {
  return {call.integer(), call.number(), call.number(), call.flag()};
}

namespace {

/// `ends` holds the source and target type of each edge type in turn.
TypedGraph typed_graph(Call& call) {
  const std::vector<View> colptr = call.tensors();
  const std::vector<View> row = call.tensors();
  const std::vector<int64_t> ends = call.integers();
  require(row.size() == colptr.size() && ends.size() == 2 * colptr.size(),
          "each edge type needs a colptr, a row and two ends");
  TypedGraph graph;
  for (size_t at = 0; at < colptr.size(); ++at) {
    graph.edge_types.push_back({ends[2 * at], ends[2 * at + 1], {colptr[at], row[at]}});
  }
  for (const View& seeds : call.tensors()) graph.node_types.push_back({seeds});
  return graph;
}

/// Gives each type an equal share of a list.
template <class Type>
void deal(Call& call, std::vector<Type>& types, std::vector<int64_t> Type::* member) {
  const std::vector<int64_t> counts = call.integers();
  for (size_t at = 0; at < types.size(); ++at) {
    const size_t share = counts.size() / types.size();
    (types[at].*member).assign(counts.data() + at * share, counts.data() + (at + 1) * share);
  }
}

/// Reads some tensors, and then the type that each belongs to.
template <class Type>
void assign(Call& call, std::vector<Type>& types, std::optional<View> Type::* member) {
  const std::vector<View> views = call.tensors();
  const std::vector<int64_t> owners = call.integers();
  for (size_t at = 0; at < views.size(); ++at) types.at(owners.at(at)).*member = views[at];
}

/// Saved programs hold the operator without the further options.
template <bool HasAllOptions>
void neighbors(Call& call) {
  TypedGraph graph = typed_graph(call);
  deal(call, graph.edge_types, &EdgeType::fanouts);
  assign(call, graph.node_types, &NodeType::time);
  NeighborOptions options{call.integer(), call.flag(), call.flag()};
  if constexpr (HasAllOptions) {
    assign(call, graph.node_types, &NodeType::seed_time);
    assign(call, graph.edge_types, &EdgeType::time);
    assign(call, graph.edge_types, &EdgeType::weight);
    options.disjoint = call.flag();
    options.in_time = read<InTime>(call);
  }
  give(call, sample_neighbors(call.context(), graph, options, call.integer()));
}

void by_budget(Call& call) {
  TypedGraph graph = typed_graph(call);
  deal(call, graph.node_types, &NodeType::quotas);
  const int64_t hops = call.integer();
  give(call, sample_by_budget(call.context(), graph, hops, call.integer()));
}

}  // namespace

std::vector<Binding> sampling_bindings() {
  return bind(kSamplingKernels,
              {adapted<sample_neighbors, neighbors<false>>(),
               adapted<sample_neighbors, neighbors<true>>("sample_biased_neighbors"),
               adapted<sample_by_budget, by_budget>()});
}

}  // namespace sparsel::pytorch

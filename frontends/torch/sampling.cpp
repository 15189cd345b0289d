// The samplers, and the orderings of a graph's nodes.
#include "sparsel/sampling.h"

#include <array>

#include "binding.h"
#include "families.h"
#include "ops/errors.h"
#include "sparsel/bandwidth.h"

namespace sparsel::pytorch {

template <>
constexpr std::tuple kResults<Block>{&Block::rowptr, &Block::col, &Block::nodes, &Block::edge};
template <>
constexpr std::tuple kResults<Relabelled>{&Relabelled::labels, &Relabelled::nodes};
template <>
constexpr std::tuple kResults<EgoNetworks>{&EgoNetworks::rowptr, &EgoNetworks::col,
                                           &EgoNetworks::nodes,  &EgoNetworks::edge,
                                           &EgoNetworks::ptr,    &EgoNetworks::root};
template <>
constexpr std::tuple kResults<TypedSample>{&TypedSample::nodes, &TypedSample::source,
                                           &TypedSample::target, &TypedSample::edge,
                                           &TypedSample::counts};

namespace {

Fanout fanout(Call& call) { return {call.integer(), call.flag()}; }
NeighborOptions options(Call& call) { return {call.integer(), call.flag(), call.flag()}; }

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

/// times[i] belongs to the node type timed[i].
TypedGraph graph_with_fanouts(Call& call) {
  TypedGraph graph = typed_graph(call);
  deal(call, graph.edge_types, &EdgeType::fanouts);
  const std::vector<View> times = call.tensors();
  const std::vector<int64_t> timed = call.integers();
  for (size_t at = 0; at < times.size(); ++at) graph.node_types.at(timed.at(at)).time = times[at];
  return graph;
}

TypedGraph graph_with_quotas(Call& call) {
  TypedGraph graph = typed_graph(call);
  deal(call, graph.node_types, &NodeType::quotas);
  return graph;
}

constexpr std::array kWalks{
    Operator{"random_walk", "rowptr col start length# key#",
             forward<random_walk, csr, tensor, integer, integer>},
};

constexpr std::array kOperators{
    Operator{"sample_columns", "rowptr col n# rows count# key#",
             forward<sample_columns, csr, integer, tensor, integer, integer>},
    Operator{"sample_block", "rowptr col rows count# replace# sorted# key#",
             forward<sample_block, csr, tensor, fanout, flag, integer>},
    Operator{"relabel", "ids known", forward<relabel, tensor, tensor>},
    Operator{"induced_subgraph", "rowptr col nodes sorted#",
             forward<induced_subgraph, csr, tensor, flag>},
    Operator{"sample_ego_networks", "rowptr col seeds depth# count# replace# key#",
             forward<sample_ego_networks, csr, tensor, integer, fanout, integer>},
    Operator{"sample_neighbors",
             "colptr[] row[] ends#[] seeds[] fanouts#[] times[] timed#[] hops# replace# induced# "
             "key#",
             forward<sample_neighbors, graph_with_fanouts, options, integer>},
    Operator{"sample_by_budget", "colptr[] row[] ends#[] seeds[] quotas#[] hops# key#",
             forward<sample_by_budget, graph_with_quotas, integer, integer>},
    Operator{"reverse_cuthill_mckee", "rowptr col", forward<reverse_cuthill_mckee, csr>},
};

}  // namespace

void register_walks(TorchLibraryOpaque* library) { register_all<kWalks>(library); }
void register_sampling(TorchLibraryOpaque* library) { register_all<kOperators>(library); }

}  // namespace sparsel::pytorch

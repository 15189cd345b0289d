#include "sparsel/sampling.h"

#include "ops/backend.h"
#include "ops/checks.h"
#include "ops/sampling/graph_types.h"

namespace sparsel {
namespace {

void check_steps(std::string_view name, int64_t steps) {
  check_size(name, steps);
  require(steps <= INT32_MAX, Argument{name}, " must be below 2^31, but is ", steps);
}

void check_hop_counts(std::string_view name, const std::vector<int64_t>& counts, int64_t hops) {
  require(std::ssize(counts) >= hops, "there are ", hops, " hops, but ", std::ssize(counts), " ",
          name);
}

void check_typed_graph(const TypedGraph& graph, int64_t hops) {
  require(hops >= 0 && hops <= UINT16_MAX, Argument{"hops"}, " must lie in [0, 2^16), but is ",
          hops);
  for_each_type(graph.node_types, [](size_t, const NodeType& type) {
    check_vector("seeds", type.seeds);
    if (type.time) check_vector("time", *type.time);
  });
  for_each_type(graph.edge_types, [&](size_t, const EdgeType& type) {
    for (const int64_t end : {type.source, type.target}) {
      require(end >= 0 && end < std::ssize(graph.node_types), "it joins type ", end,
              ", but there are ", std::ssize(graph.node_types), " node types");
    }
    check_pointer_vector("colptr", type.incoming.rowptr);
    check_vector("row", type.incoming.col);
  });
}

}  // namespace

Array random_walk(Context& context, const Csr& graph, const View& start, int64_t length,
                  uint64_t key) {
  return run_operator<random_walk>(context, [&](auto kernel) {
    check_csr(graph);
    check_vector("start", start);
    check_steps("length", length);
    return kernel(context, graph, start, length, key);
  });
}

Array sample_columns(Context& context, const Csr& matrix, int64_t n, const View& rows,
                     int64_t count, uint64_t key) {
  return run_operator<sample_columns>(context, [&](auto kernel) {
    check_csr(matrix);
    check_size("n", n);
    check_vector("rows", rows);
    check_size("count", count);
    return kernel(context, matrix, n, rows, count, key);
  });
}

Block sample_block(Context& context, const Csr& matrix, const View& rows, const Fanout& fanout,
                   bool sorted, uint64_t key) {
  return run_operator<sample_block>(context, [&](auto kernel) {
    check_csr(matrix);
    check_vector("rows", rows);
    return kernel(context, matrix, rows, fanout, sorted, key);
  });
}

Relabelled relabel(Context& context, const View& ids, const View& known) {
  return run_operator<relabel>(context, [&](auto kernel) {
    check_vector("ids", ids);
    check_vector("known", known);
    return kernel(context, ids, known);
  });
}

CooArrays induced_subgraph(Context& context, const Csr& graph, const View& nodes, bool sorted) {
  return run_operator<induced_subgraph>(context, [&](auto kernel) {
    check_csr(graph);
    check_vector("nodes", nodes);
    return kernel(context, graph, nodes, sorted);
  });
}

EgoNetworks sample_ego_networks(Context& context, const Csr& graph, const View& seeds,
                                int64_t depth, const Fanout& fanout, uint64_t key) {
  return run_operator<sample_ego_networks>(context, [&](auto kernel) {
    check_csr(graph);
    check_vector("seeds", seeds);
    check_steps("depth", depth);
    return kernel(context, graph, seeds, depth, fanout, key);
  });
}

TypedSample sample_neighbors(Context& context, const TypedGraph& graph,
                             const NeighborOptions& options, uint64_t key) {
  return run_operator<sample_neighbors>(context, [&](auto kernel) {
    check_typed_graph(graph, options.hops);
    for_each_type(graph.edge_types, [&](size_t, const EdgeType& type) {
      check_hop_counts("fanouts", type.fanouts, options.hops);
    });
    if (is_temporal(graph)) {
      require(!options.induced, "a temporal sample must be directed, not induced");
      for_each_type(graph.node_types, [](size_t, const NodeType& type) {
        require(type.time || type.seeds.size() == 0, "it has seeds, but no time");
      });
    }
    return kernel(context, graph, options, key);
  });
}

TypedSample sample_by_budget(Context& context, const TypedGraph& graph, int64_t hops,
                             uint64_t key) {
  return run_operator<sample_by_budget>(context, [&](auto kernel) {
    check_typed_graph(graph, hops);
    for_each_type(graph.node_types, [&](size_t, const NodeType& type) {
      check_hop_counts("quotas", type.quotas, hops);
    });
    return kernel(context, graph, hops, key);
  });
}

}  // namespace sparsel

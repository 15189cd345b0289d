#include "sparsel/sampling.h"

#include "cpu/sampling/operators.h"
#include "ops/backend.h"
#include "ops/checks.h"
#include "ops/host.h"
#include "ops/sampling/graph_types.h"

namespace sparsel {
namespace {

void check_steps(std::string_view name, int64_t steps) {
  check_size(name, steps);
  require(steps <= INT32_MAX, name, " must be below 2^31, but is ", steps);
}

void check_hop_counts(std::string_view name, const std::vector<int64_t>& counts, int64_t hops) {
  require(std::ssize(counts) >= hops, "there are ", hops, " hops, but ", std::ssize(counts), " ",
          name);
}

void check_typed_graph(const TypedGraph& graph, int64_t hops) {
  require(hops >= 0 && hops <= UINT16_MAX, "hops must lie in [0, 2^16), but is ", hops);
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
  return run_operator("random_walk", [&] {
    check_csr(graph);
    check_vector("start", start);
    check_steps("length", length);
    if (&context.backend() == &cpu_backend()) {
      return cpu::random_walk(context, graph, start, length, Random(key));
    }
    return implemented(context.backend().random_walk)(context, graph, start, length, key);
  });
}

Array sample_columns(Context& context, const Csr& matrix, int64_t n, const View& rows,
                     int64_t count, uint64_t key) {
  return run_on_host("sample_columns", context, [&] {
    check_csr(matrix);
    check_size("n", n);
    check_vector("rows", rows);
    check_size("count", count);
    return cpu::sample_columns(context, matrix, n, rows, count, Random(key));
  });
}

Block sample_block(Context& context, const Csr& matrix, const View& rows, const Fanout& fanout,
                   bool sorted, uint64_t key) {
  return run_on_host("sample_block", context, [&] {
    check_csr(matrix);
    check_vector("rows", rows);
    return cpu::sample_block(context, matrix, rows, fanout, sorted, Random(key));
  });
}

Relabelled relabel(Context& context, const View& ids, const View& known) {
  return run_on_host("relabel", context, [&] {
    check_vector("ids", ids);
    check_vector("known", known);
    return cpu::relabel(context, ids, known);
  });
}

CooArrays induced_subgraph(Context& context, const Csr& graph, const View& nodes, bool sorted) {
  return run_on_host("induced_subgraph", context, [&] {
    check_csr(graph);
    check_vector("nodes", nodes);
    return cpu::induced_subgraph(context, graph, nodes, sorted);
  });
}

EgoNetworks sample_ego_networks(Context& context, const Csr& graph, const View& seeds,
                                int64_t depth, const Fanout& fanout, uint64_t key) {
  return run_on_host("sample_ego_networks", context, [&] {
    check_csr(graph);
    check_vector("seeds", seeds);
    check_steps("depth", depth);
    return cpu::sample_ego_networks(context, graph, seeds, depth, fanout, Random(key));
  });
}

TypedSample sample_neighbors(Context& context, const TypedGraph& graph,
                             const NeighborOptions& options, uint64_t key) {
  return run_on_host("sample_neighbors", context, [&] {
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
    return cpu::sample_neighbors(context, graph, options, Random(key));
  });
}

TypedSample sample_by_budget(Context& context, const TypedGraph& graph, int64_t hops,
                             uint64_t key) {
  return run_on_host("sample_by_budget", context, [&] {
    check_typed_graph(graph, hops);
    for_each_type(graph.node_types, [&](size_t, const NodeType& type) {
      check_hop_counts("quotas", type.quotas, hops);
    });
    return cpu::sample_by_budget(context, graph, hops, Random(key));
  });
}

}  // namespace sparsel

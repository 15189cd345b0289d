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

void check_one_each(std::string_view name, const View& view, DTypes allowed, const View& things) {
  check_dtype(name, view, allowed);
  check_shape(name, view, things.shape());
}

void check_typed_graph(const TypedGraph& graph, int64_t hops) {
  require(hops >= 0 && hops <= UINT16_MAX, Argument{"hops"}, " must lie in [0, 2^16), but is ",
          hops);
  for_each_type(graph.node_types, [](size_t, const NodeType& type) {
    check_vector("seeds", type.seeds);
    if (type.time) check_vector("time", *type.time);
    if (type.seed_time) check_one_each("seed_time", *type.seed_time, kInt64, type.seeds);
  });
  for_each_type(graph.edge_types, [&](size_t, const EdgeType& type) {
    for (const int64_t end : {type.source, type.target}) {
      require(end >= 0 && end < std::ssize(graph.node_types), "it joins type ", end,
              ", but there are ", std::ssize(graph.node_types), " node types");
    }
    check_pointer_vector("colptr", type.incoming.rowptr, kIndexDTypes);
    check_vector("row", type.incoming.col, kIndexDTypes);
    if (type.time) check_one_each("time", *type.time, kInt64, type.incoming.col);
    if (type.weight) check_one_each("weight", *type.weight, kWideFloatDTypes, type.incoming.col);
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

Walks biased_walk(Context& context, const Csr& graph, const View& start, const WalkOptions& options,
                  uint64_t key) {
  return run_operator<biased_walk>(context, [&](auto kernel) {
    check_csr(graph, kIndexDTypes);
    check_vector("start", start);
    check_steps("length", options.length);
    require(options.p > 0, Argument{"p"}, " must be positive");
    require(options.q > 0, Argument{"q"}, " must be positive");
    WalkOptions finite = options;
    for (double* odds : {&finite.p, &finite.q}) *odds = std::clamp(*odds, 1e-100, 1e100);
    return kernel(context, graph, start, finite, key);
  });
}

Array match_nodes(Context& context, const Csr& graph, const std::optional<View>& weight,
                  uint64_t key) {
  return run_operator<match_nodes>(context, [&](auto kernel) {
    check_csr(graph, kIndexDTypes);
    if (weight) check_one_each("weight", *weight, std::array{DType::kFloat64}, graph.col);
    return kernel(context, graph, weight, key);
  });
}

Array sample_entries(Context& context, const View& rowptr, const View& rows, const View& counts,
                     uint64_t key) {
  return run_operator<sample_entries>(context, [&](auto kernel) {
    check_pointer_vector("rowptr", rowptr, kIndexDTypes);
    check_vector("rows", rows);
    check_one_each("counts", counts, kInt64, rows);
    return kernel(context, rowptr, rows, counts, key);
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
      require(!type.weight || !is_temporal(graph), "a temporal sample takes no weights");
    });
    require(options.in_time <= InTime::kLatest, Argument{"in_time"}, " is no InTime");
    require(!options.induced || !options.disjoint,
            "a disjoint sample must be directed, not induced");
    if (is_temporal(graph)) {
      require(!options.induced, "a temporal sample must be directed, not induced");
      for_each_type(graph.node_types, [](size_t, const NodeType& type) {
        require(type.time || type.seed_time || type.seeds.size() == 0, "it has seeds, but no time");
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

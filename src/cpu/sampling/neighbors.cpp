#include <bit>

#include "cpu/backend.h"
#include "cpu/sampling/draw.h"
#include "cpu/sampling/induce.h"
#include "cpu/sampling/typed.h"
#include "ops/sampling/graph_types.h"

namespace sparsel::cpu {
namespace {

/// In a temporal sample, each seed has its own copy of a node. The tables then hold the node's id
/// with the seed's number in the low bits.
class Timeline {
 public:
  Timeline(const TypedGraph& graph, TypedBuilder& sample) : graph_(&graph) {
    std::vector<NodeTable>& tables = sample.tables;
    for (size_t type = 0; type < tables.size(); ++type) {
      for (const int64_t seed : sample.seeds(type)) {
        seed_times_.push_back(graph.node_types[type].time->data<int64_t>()[seed]);
      }
    }
    seed_bits_ = static_cast<int>(std::bit_width(seed_times_.size()));
    int64_t number = 0;
    for (size_t type = 0; type < tables.size(); ++type) {
      std::vector<int64_t> copies;
      for (const int64_t seed : sample.seeds(type)) {
        copies.push_back(copy_of(seed, number++));
      }
      tables[type].reset(copies);
    }
  }

  /// As Drawer::draw, among the neighbours that are no later than each copy's seed.
  void draw(const Adjacency& graph, int64_t source_type, Ids copies, int64_t first_owner, Rule rule,
            Random random, EdgeList& out) {
    const std::optional<View>& time = graph_->node_types[source_type].time;
    for (int64_t at = 0; at < std::ssize(copies); ++at) {
      const int64_t seed = copies[at] & ((int64_t{1} << seed_bits_) - 1);
      const Row row = graph.row(copies[at] >> seed_bits_);
      const Row choices = time ? keep_until(graph, row, ids_of(*time), seed_times_[seed]) : row;
      const int64_t picks = rule.picks(choices.length);
      require(picks < int64_t{1} << 58, "one node cannot draw ", picks, " edges");
      int64_t* edges = out.edge.extend(picks);
      int64_t* neighbors = out.neighbor.extend(picks);
      std::fill_n(out.owner.extend(picks), picks, first_owner + at);
      chooser_.choose(choices, rule, random.fork(at), edges);
      for (int64_t pick = 0; pick < picks; ++pick) {
        if (time) edges[pick] = kept_[edges[pick]];
        neighbors[pick] = copy_of(graph.neighbor(edges[pick]), seed);
      }
    }
  }

  void restore_ids(Array& copies) const {
    auto* ids = copies.mutable_data<int64_t>();
    for (int64_t at = 0; at < copies.size(); ++at) ids[at] >>= seed_bits_;
  }

 private:
  int64_t copy_of(int64_t node, int64_t seed) const {
    require(node < kAnyId >> seed_bits_, "node ", node, " is too large an id for a sample of ",
            std::ssize(seed_times_), " seeds in time");
    return node << seed_bits_ | seed;
  }

  /// Lists the row's edges from nodes no later than `latest` in kept_, and returns them as a row.
  Row keep_until(const Adjacency& graph, Row row, Ids times, int64_t latest) {
    if (std::ssize(kept_) < row.length) kept_.resize(row.length);
    int64_t count = 0;
    for (int64_t edge = row.begin; edge < row.begin + row.length; ++edge) {
      kept_[count] = edge;
      count += times[graph.neighbor(edge)] <= latest ? 1 : 0;
    }
    return {0, count};
  }

  const TypedGraph* graph_;
  std::vector<int64_t> seed_times_;
  int seed_bits_;
  Chooser chooser_;
  std::vector<int64_t> kept_;
};

}  // namespace

TypedSample sample_neighbors(Context& context, const TypedGraph& graph,
                             const NeighborOptions& options, uint64_t key) {
  const Random random(key);
  TypedBuilder sample(context, graph, options.hops, NodeTable::Repeat::kFirst);
  std::optional<Timeline> timeline;
  if (is_temporal(graph)) {
    timeline.emplace(graph, sample);
  } else {
    sample.add_seeds();
  }
  sample.end_hop();

  Drawer drawer(context);
  for (int64_t hop = 0; hop < options.hops; ++hop) {
    sample.for_each_edge_type([&](size_t at, const EdgeType& type, const Adjacency& adjacency) {
      const Rule rule{type.fanouts[hop], options.replace};
      if (rule.count == 0) return;
      const Ids frontier = sample.frontier_nodes(type.target);
      const int64_t first_owner = sample.frontier(type.target).first;
      const Random draws = random.fork(hop).fork(at);
      EdgeList& edges = sample.edges[at];
      const int64_t before = edges.size();
      if (timeline) {
        timeline->draw(adjacency, type.source, frontier, first_owner, rule, draws, edges);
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
  if (timeline) {
    for (Array& nodes : out.nodes) timeline->restore_ids(nodes);
  }
  return out;
}

const Provides<sparsel::sample_neighbors, sample_neighbors> kSampleNeighbors;

}  // namespace sparsel::cpu

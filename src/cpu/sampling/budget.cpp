#include <cmath>
#include <limits>

#include "cpu/backend.h"
#include "cpu/sampling/draw.h"
#include "cpu/sampling/typed.h"

namespace sparsel::cpu {
namespace {

constexpr Rule kEntriesConsidered{50};

/// The nodes of one type that have been seen, each with its share of the budget.
class Budget {
 public:
  Budget(Context& context, Ids seeds) : seen_(context), shares_(seeds.size(), kSpent) {
    seen_.reset(seeds);
  }

  /// Splits 1 among each node's draws, which `pointers` delimits.
  void spread(int64_t* neighbors, Ids pointers) {
    seen_.label(neighbors, pointers.back());
    shares_.resize(seen_.size());
    for (size_t node = 0; node + 1 < pointers.size(); ++node) {
      const int64_t begin = pointers[node];
      const int64_t end = pointers[node + 1];
      const float share = 1 / static_cast<float>(std::max<int64_t>(end - begin, 1));
      for (int64_t at = begin; at < end; ++at) shares_[neighbors[at]] += share;
    }
  }

  /// Each node rings after an exponential time at the rate of its squared share. The first few to
  /// ring are a weighted sample without replacement (Efraimidis and Spirakis, 2006).
  std::vector<int64_t> spend(int64_t quota, Random random) {
    std::vector<std::pair<double, int64_t>> rings;
    rings.reserve(shares_.size());
    for (int64_t label = 0; label < std::ssize(shares_); ++label) {
      const double share = shares_[label];
      if (share > 0) rings.emplace_back(-std::log(random.fraction(label)) / (share * share), label);
    }
    if (quota >= 0 && quota < std::ssize(rings)) {
      std::nth_element(rings.begin(), rings.begin() + quota, rings.end());
      rings.resize(quota);
      std::sort(rings.begin(), rings.end());
    }
    std::vector<int64_t> chosen;
    chosen.reserve(rings.size());
    for (const auto& [time, label] : rings) {
      chosen.push_back(seen_.nodes().all()[label]);
      shares_[label] = kSpent;
    }
    return chosen;
  }

 private:
  // The share of a node in the sample, whatever is added to it.
  static constexpr float kSpent = -std::numeric_limits<float>::infinity();

  NodeTable seen_;
  std::vector<float> shares_;
};

}  // namespace

TypedSample sample_by_budget(Context& context, const TypedGraph& graph, int64_t hops,
                             uint64_t key) {
  const Random random(key);
  TypedBuilder sample(context, graph, hops, NodeTable::Repeat::kLast);
  sample.add_seeds();
  sample.end_hop();
  std::vector<Budget> budgets;
  budgets.reserve(graph.node_types.size());
  for (size_t type = 0; type < graph.node_types.size(); ++type) {
    budgets.emplace_back(context, sample.seeds(type));
  }

  const Random for_edges = random.fork(0);
  const Random for_nodes = random.fork(1);
  Drawer drawer(context);
  EdgeList drawn(context);
  for (int64_t hop = 0; hop < hops; ++hop) {
    sample.for_each_edge_type([&](size_t at, const EdgeType& type, const Adjacency& adjacency) {
      drawn.resize(0);
      drawer.draw(adjacency, sample.frontier_nodes(type.target), 0, kEntriesConsidered,
                  for_edges.fork(hop).fork(at), drawn);
      budgets[type.source].spread(drawn.neighbor.data(), drawer.pointers());
    });
    for (size_t type = 0; type < budgets.size(); ++type) {
      std::vector<int64_t> chosen =
          budgets[type].spend(graph.node_types[type].quotas[hop], for_nodes.fork(hop).fork(type));
      sample.tables[type].label(chosen.data(), std::ssize(chosen));
    }
    sample.end_hop();
  }
  sample.for_each_edge_type([&](size_t at, const EdgeType& type, const Adjacency& adjacency) {
    EdgeList& edges = sample.edges[at];
    drawer.draw(adjacency, sample.tables[type.target].nodes().all(), 0, kEntriesConsidered,
                for_edges.fork(hops).fork(at), edges);
    if (!sample.tables[type.source].find(edges.neighbor.data(), edges.size()))
      drop_absent(edges, 0);
  });
  return std::move(sample).finish();
}

const Provides<sparsel::sample_by_budget, sample_by_budget> kSampleByBudget;

}  // namespace sparsel::cpu

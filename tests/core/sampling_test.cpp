#include "sparsel/sampling.h"

#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <set>
#include <stdexcept>

#include "cases.h"
#include "ops/random.h"
#include "sparsel/bandwidth.h"

namespace sparsel::test {
namespace {

// SplitMix64's first output from the state 0.
static_assert(Random(0).bits(0) == 0xE220A8397B1DCDAF);

/// A few rows are long enough for every way of choosing, and for several batches of a scan.
const Pattern& graph() {
  static const Pattern kGraph = [] {
    Ids lengths = random_ids(20'000, 9);
    lengths[0] = 6000;
    lengths[1] = 300;
    return Pattern(lengths, length_of(lengths));
  }();
  return kGraph;
}

/// With few seeds the table hashes ids, and with many it is indexed by them.
std::vector<Ids> seed_lists() { return {{}, {0, 1, 19'999, 0}, random_ids(1500, graph().n, 1)}; }

TypedGraph plain(const Csr& edges, const View& seeds, const Ids& counts) {
  return {{{seeds, std::nullopt, counts}}, {{0, 0, edges, counts}}};
}

std::vector<Ids> arrays_of(const TypedSample& sample) {
  return {to_vector(sample.nodes[0]), to_vector(sample.source[0]), to_vector(sample.target[0]),
          to_vector(sample.edge[0])};
}

void expect_edges_of_the_graph(const Ids& nodes, const Ids& cols, const Ids& rows,
                               const Ids& edges) {
  ASSERT_EQ(rows.size(), edges.size());
  ASSERT_EQ(cols.size(), edges.size());
  for (size_t at = 0; at < edges.size(); ++at) {
    ASSERT_EQ(nodes.at(rows[at]), graph().row.at(edges[at]));
    ASSERT_EQ(nodes.at(cols[at]), graph().col.at(edges[at]));
  }
}

int64_t entries_between(const Ids& nodes) {
  const std::set<int64_t> members(nodes.begin(), nodes.end());
  int64_t count = 0;
  for (const int64_t node : nodes) {
    for (int64_t edge = graph().rowptr[node]; edge < graph().rowptr[node + 1]; ++edge) {
      count += members.contains(graph().col[edge]) ? 1 : 0;
    }
  }
  return count;
}

TEST(Sampling, TypedSamplesHoldTheGraphsEdgesAtAnyThreadCount) {
  const Ids time = random_ids(graph().n, 4);
  for (const Ids& seeds : seed_lists()) {
    const TypedGraph typed = plain(graph().csr(), seeds, {5, -1});
    TypedGraph timed = typed;
    timed.node_types[0].time = time;
    const std::vector<std::function<TypedSample(Context&)>> samplers{
        [&](Context& context) { return sample_neighbors(context, typed, {2}, 7); },
        [&](Context& context) { return sample_neighbors(context, typed, {2, true}, 7); },
        [&](Context& context) { return sample_neighbors(context, typed, {1, false, true}, 7); },
        [&](Context& context) { return sample_neighbors(context, timed, {2}, 7); },
        [&](Context& context) { return sample_by_budget(context, typed, 2, 7); },
    };
    for (const auto& sample : samplers) {
      HostContext one(1);
      HostContext three(3);
      const std::vector<Ids> arrays = arrays_of(sample(one));
      EXPECT_EQ(arrays_of(sample(three)), arrays);
      EXPECT_EQ(arrays[3].empty(), seeds.empty());
      expect_edges_of_the_graph(arrays[0], arrays[1], arrays[2], arrays[3]);
    }
  }
}

TEST(Sampling, ABlockHasDistinctEntriesOfEachRow) {
  HostContext context(3);
  for (const Ids& rows : seed_lists()) {
    for (const int64_t count : {0, 3, 200, 1000}) {
      const Block block = sample_block(context, graph().csr(), rows, {count}, true, 7);
      const Ids ptr = to_vector(block.rowptr);
      const Ids edges = to_vector(block.edge);
      const Ids owners = to_vector(ptr2ind(context, ptr, length_of(edges)));
      expect_edges_of_the_graph(to_vector(block.nodes), to_vector(block.col), owners, edges);
      for (size_t at = 0; at < rows.size(); ++at) {
        const int64_t length = graph().rowptr[rows[at] + 1] - graph().rowptr[rows[at]];
        const std::set distinct(edges.begin() + ptr[at], edges.begin() + ptr[at + 1]);
        ASSERT_EQ(std::ssize(distinct), std::min(count, length));
      }
    }
  }
}

TEST(Sampling, SubgraphsHaveEveryEntryBetweenTheirNodes) {
  HostContext context(3);
  for (const Ids& nodes : seed_lists()) {
    const CooArrays found = induced_subgraph(context, graph().csr(), nodes, true);
    expect_edges_of_the_graph(nodes, to_vector(found.col), to_vector(found.row),
                              to_vector(found.carried));
    EXPECT_EQ(found.col.size(), entries_between(nodes));

    const EgoNetworks egos = sample_ego_networks(context, graph().csr(), nodes, 2, {3}, 7);
    const Ids members = to_vector(egos.nodes);
    const Ids ptr = to_vector(egos.ptr);
    expect_edges_of_the_graph(members, to_vector(egos.col),
                              to_vector(ptr2ind(context, egos.rowptr, egos.col.size())),
                              to_vector(egos.edge));
    int64_t expected = 0;
    for (size_t at = 0; at < nodes.size(); ++at) {
      expected += entries_between({members.begin() + ptr[at], members.begin() + ptr[at + 1]});
    }
    EXPECT_EQ(egos.col.size(), expected);
  }
}

TEST(Sampling, AWalkIsWhatTheGeneratorSays) {
  HostContext context(3);
  const Ids start = seed_lists().back();
  const Ids walks = to_vector(random_walk(context, graph().csr(), start, 4, 7));
  for (size_t walk = 0; walk < start.size(); ++walk) {
    int64_t node = start[walk];
    for (size_t step = 0; step <= 4; ++step) {
      ASSERT_EQ(walks[5 * walk + step], node);
      const int64_t length = graph().rowptr[node + 1] - graph().rowptr[node];
      const int64_t draw = Random(7).fork(step).below(walk, length);
      if (length > 0) node = graph().col[graph().rowptr[node] + draw];
    }
  }
}

TEST(Sampling, RelabelsIdsOfAnySize) {
  HostContext context(1);
  for (const int64_t bound : {int64_t{500}, int64_t{1} << 20, INT64_MAX}) {
    const Ids pool = random_ids(700, bound);
    Ids ids = random_ids(2000, length_of(pool));
    std::map<int64_t, int64_t> labels{{pool[0], 0}};
    Ids expected;
    for (int64_t& id : ids) {
      id = pool[id];
      expected.push_back(labels.emplace(id, std::ssize(labels)).first->second);
    }
    const Relabelled found = relabel(context, ids, Ids{pool[0]});
    EXPECT_EQ(to_vector(found.labels), expected);
    EXPECT_EQ(found.nodes.size(), std::ssize(labels));
  }
}

TEST(Bandwidth, StraightensAPath) {
  HostContext context(1);
  const Ids rowptr{0, 2, 3, 4, 6};
  const Ids col{2, 3, 3, 0, 0, 1};
  EXPECT_EQ(to_vector(reverse_cuthill_mckee(context, {rowptr, col})), (Ids{2, 0, 3, 1}));
}

// The sanitizers do the checking here.
TEST(Sampling, CorruptInputNeverLeadsOutsideAnArray) {
  HostContext context(2);
  const Ids bad_numbers{-1, 0, 1, 5, 6, 40, INT64_MIN, INT64_MAX, INT64_MAX - 1, int64_t{1} << 32};
  int refused = 0;
  for (uint64_t key = 0; key < 300; ++key) {
    Pattern a({3, 0, 20, 1, 18, 2}, 6);
    Ids seeds{0, 2, 4, 1};
    const Ids picks = random_ids(3, INT32_MAX, key);
    Ids& target = *std::array{&a.rowptr, &a.col, &seeds}[picks[0] % 3];
    target[picks[1] % length_of(target)] = bad_numbers[picks[2] % length_of(bad_numbers)];
    const Ids time = random_ids(4 + picks[0] % 5, 2);
    const Ids none;
    const TypedGraph typed = plain(a.csr(), seeds, {-1, 2});
    const TypedGraph timed{{{seeds, time}}, {{0, 0, a.csr(), {-1, 2}}}};
    const TypedGraph bipartite{{{seeds, time, {9}}, {none, {}, {9}}}, {{1, 0, a.csr(), {-1}}}};
    const std::vector<std::function<void()>> calls{
        [&] { random_walk(context, a.csr(), seeds, 9, key); },
        [&] { sample_columns(context, a.csr(), 6, seeds, 9, key); },
        [&] { sample_block(context, a.csr(), seeds, {-1}, true, key); },
        [&] { relabel(context, a.col, seeds); },
        [&] { induced_subgraph(context, a.csr(), seeds, true); },
        [&] { sample_ego_networks(context, a.csr(), seeds, 2, {4}, key); },
        [&] { sample_neighbors(context, typed, {2, key % 2 == 0, key % 4 < 2}, key); },
        [&] { sample_neighbors(context, timed, {2, key % 2 == 0}, key); },
        [&] { sample_neighbors(context, bipartite, {1}, key); },
        [&] { sample_by_budget(context, typed, 2, key); },
        [&] { sample_by_budget(context, bipartite, 1, key); },
        [&] { reverse_cuthill_mckee(context, a.csr()); },
    };
    for (const auto& call : calls) {
      try {
        call();
      } catch (const std::logic_error&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 1500);
}

TEST(Sampling, RefusesTypesThatDoNotFit) {
  HostContext context(1);
  const Ids seeds{0};
  const auto sample = [&](int64_t source, const Ids& fanouts) {
    sample_neighbors(context, {{{seeds}}, {{source, 0, graph().csr(), fanouts}}}, {1}, 0);
  };
  EXPECT_THROW(sample(1, {1}), std::invalid_argument);
  EXPECT_THROW(sample(-1, {1}), std::invalid_argument);
  EXPECT_THROW(sample(0, {}), std::invalid_argument);
}

}  // namespace
}  // namespace sparsel::test

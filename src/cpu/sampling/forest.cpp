#include "cpu/sampling/forest.h"

#include <bit>

#include "cpu/parallel.h"

namespace sparsel::cpu {
namespace {

[[noreturn]] void fail_order(int64_t node) {
  fail("the edges of node ", node, " must ascend in time");
}

/// Cuts each row after its last edge that is no later than latest(at). The bisections take their
/// steps together, so that their reads overlap.
template <class Times, class Latest>
void cut_rows(const Times& time_of, const Latest& latest, std::span<Row> rows, Ids nodes) {
  constexpr size_t kMost = Drawer::kNodesInABatch;
  std::array<Row, kMost> open;   // NOLINT(*-member-init): filled as far as it is read
  std::array<size_t, kMost> of;  // NOLINT(*-member-init): likewise
  size_t count = 0;
  for (size_t at = 0; at < rows.size(); ++at) {
    const Row row = rows[at];
    if (row.length == 0) continue;
    const int64_t first = time_of(row.begin);
    const int64_t last = time_of(row.begin + row.length - 1);
    if (first > last) fail_order(nodes[at]);
    rows[at].length = last <= latest(at) ? row.length : 0;
    open[count] = {row.begin, row.length - 1};
    of[count] = at;
    count += int{first <= latest(at)} & int{last > latest(at)};
  }
  // The first edge of an open range is early enough, and the one after the range is not.
  while (count > 0) {
    size_t left = 0;
    for (size_t at = 0; at < count; ++at) {
      const auto [begin, length] = open[at];
      const size_t row = of[at];
      const int64_t half = length / 2;
      const int64_t passed = half & -int64_t{time_of(begin + half) <= latest(row)};
      open[left] = {begin + passed, length - half};
      of[left] = row;
      rows[row].length = begin + passed + 1 - rows[row].begin;
      left += length - half > 1 ? 1 : 0;
    }
    count = left;
  }
}

}  // namespace

Forest::Forest(const TypedGraph& graph, InTime in_time, TypedBuilder& sample)
    : graph_(&graph), in_time_(in_time) {
  for (size_t at = 0; at < sample.tables.size(); ++at) {
    const NodeType& type = graph.node_types[at];
    const Ids seeds = sample.seeds(at);
    for (size_t seed = 0; seed < seeds.size(); ++seed) {
      tree_times_.push_back(type.seed_time ? ids_of(*type.seed_time)[seed]
                            : type.time    ? ids_of(*type.time)[seeds[seed]]
                                           : 0);
    }
  }
  tree_bits_ = static_cast<int>(std::bit_width(tree_times_.size()));
  int64_t tree = 0;
  for (size_t at = 0; at < sample.tables.size(); ++at) {
    std::vector<int64_t> copies;
    for (const int64_t seed : sample.seeds(at)) copies.push_back(copy_of(seed, tree++));
    sample.tables[at].reset(copies);
  }
}

int64_t Forest::copy_of(int64_t node, int64_t tree) const {
  require(node < kAnyId >> tree_bits_, "node ", node, " is too large an id for a sample of ",
          std::ssize(tree_times_), " seeds in time");
  return node << tree_bits_ | tree;
}

template <class Times>
void Forest::draw_by_scanning(const Times& time_of, const Adjacency& graph, Ids copies,
                              int64_t first_owner, Rule rule, Random random, EdgeList& out) {
  Chooser chooser;
  std::vector<int64_t> kept;
  for (int64_t at = 0; at < std::ssize(copies); ++at) {
    const Row row = graph.row(nodes_[at]);
    const int64_t latest = tree_times_[tree_of(copies[at])];
    if (std::ssize(kept) < row.length) kept.resize(row.length);
    int64_t count = 0;
    for (int64_t edge = row.begin; edge < row.begin + row.length; ++edge) {
      kept[count] = edge;
      count += time_of(edge) <= latest ? 1 : 0;
    }
    const int64_t picks = rule.picks(count);
    require(picks < int64_t{1} << 58, "one node cannot draw ", picks, " edges");
    int64_t* edges = out.edge.extend(picks);
    std::fill_n(out.owner.extend(picks), picks, first_owner + at);
    chooser.choose({0, count}, rule, random.fork(at), edges);
    for (int64_t pick = 0; pick < picks; ++pick) edges[pick] = kept[edges[pick]];
    graph.read_neighbors(edges, picks, out.neighbor.extend(picks));
  }
}

template <class Times>
void Forest::draw_from_past(Drawer& drawer, const Times& time_of, const Adjacency& graph,
                            Ids copies, int64_t first_owner, Rule rule, Random random,
                            EdgeList& out) {
  if (in_time_ == InTime::kAnyOrder) {
    return draw_by_scanning(time_of, graph, copies, first_owner, rule, random, out);
  }
  const auto latest_of = [&](int64_t at) { return tree_times_[tree_of(copies[at])]; };
  const auto narrow = [&](int64_t first, std::span<Row> rows) {
    cut_rows(
        time_of, [&](size_t at) { return latest_of(first + at); }, rows,
        Ids(nodes_).subspan(first));
    if (in_time_ != InTime::kLatest || rule.count < 0) return;
    for (Row& row : rows) {
      const int64_t earlier = std::max<int64_t>(row.length - rule.count, 0);
      row = {row.begin + earlier, row.length - earlier};
    }
  };
  // A row that is out of order between the places that were probed must not leak the future.
  const auto check = [&](int64_t count, const int64_t* owners, const int64_t* edges) {
    for (int64_t at = 0; at < count; ++at) {
      const int64_t owner = owners[at] - first_owner;
      if (time_of(edges[at]) > latest_of(owner)) fail_order(nodes_[owner]);
    }
  };
  drawer.draw(graph, nodes_, first_owner, rule, random, out, Drawer::Window{narrow, check});
}

void Forest::draw(Drawer& drawer, const EdgeType& type, const Adjacency& graph, Ids copies,
                  int64_t first_owner, Rule rule, Random random, EdgeList& out) {
  nodes_.resize(copies.size());
  std::ranges::transform(copies, nodes_.begin(), [&](int64_t copy) { return copy >> tree_bits_; });
  const int64_t before = out.size();
  if (type.time) {
    const auto time_of = [times = type.time->data<int64_t>()](int64_t edge) { return times[edge]; };
    draw_from_past(drawer, time_of, graph, copies, first_owner, rule, random, out);
  } else if (const std::optional<View>& time = graph_->node_types[type.source].time) {
    const auto time_of = [times = time->data<int64_t>(), graph](int64_t edge) {
      return times[graph.neighbor(edge)];
    };
    draw_from_past(drawer, time_of, graph, copies, first_owner, rule, random, out);
  } else {
    drawer.draw(graph, nodes_, first_owner, rule, random, out);
  }
  int64_t* neighbors = out.neighbor.data();
  const int64_t* owners = out.owner.data();
  for (int64_t at = before, end = out.size(); at < end; ++at) {
    neighbors[at] = copy_of(neighbors[at], tree_of(copies[owners[at] - first_owner]));
  }
}

Array Forest::ids_of_copies(Context& context, Array copies, bool with_trees) const {
  auto* copy = copies.mutable_data<int64_t>();
  if (!with_trees) {
    for (int64_t at = 0; at < copies.size(); ++at) copy[at] >>= tree_bits_;
    return copies;
  }
  Array pairs = context.allocate(DType::kInt64, {copies.size(), 2});
  auto* pair = pairs.mutable_data<int64_t>();
  parallel_ranges(context, copies.size(), 4 * kGrain, [&](int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; ++at) {
      pair[2 * at] = tree_of(copy[at]);
      pair[2 * at + 1] = copy[at] >> tree_bits_;
    }
  });
  return pairs;
}

}  // namespace sparsel::cpu

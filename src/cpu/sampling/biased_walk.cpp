// A step is proposed uniformly and accepted by its odds. Most proposals are settled by the random
// number alone, and the rest by a search in the row of the node before.
#include <array>
#include <atomic>

#include "cpu/backend.h"
#include "cpu/parallel.h"
#include "cpu/sampling/adjacency.h"
#include "ops/random.h"

namespace sparsel::cpu {
namespace {

constexpr int64_t kMostProposals = 48;

/// Finds ids in rows. It checks the order of a long row once, and then bisects it if it may.
class RowSearch {
 public:
  RowSearch(const Adjacency& graph, int64_t entries)
      : graph_(graph), orders_(entries / kLongRow + 1) {}

  bool holds(Row row, int64_t id) {
    const Indices ids = graph_.unchecked_ids();
    if (row.length >= kLongRow && ascends(row)) {
      int64_t first = row.begin;
      for (int64_t size = row.length; size > 1; size -= size / 2) {
        first += ids[first + size / 2] <= id ? size / 2 : 0;
      }
      return ids[first] == id;
    }
    bool found = false;
    for (int64_t at = row.begin; at < row.begin + row.length; ++at) found |= ids[at] == id;
    return found;
  }

 private:
  static constexpr int64_t kLongRow = 16;
  enum Order : uint8_t { kUnknown, kAscends, kOther };

  bool ascends(Row row) {
    std::atomic<Order>& known = orders_[row.begin / kLongRow];
    Order order = known.load(std::memory_order_relaxed);
    if (order != kUnknown) return order == kAscends;
    const Indices ids = graph_.unchecked_ids();
    bool falls = false;
    for (int64_t at = row.begin + 1; at < row.begin + row.length; ++at)
      falls |= ids[at] < ids[at - 1];
    known.store(falls ? kOther : kAscends, std::memory_order_relaxed);
    return !falls;
  }

  Adjacency graph_;
  std::vector<std::atomic<Order>> orders_;
};

class Walker {
 public:
  Walker(const Csr& graph, const WalkOptions& options, uint64_t key, const Walks& out)
      : graph_(graph, graph.rows()),
        search_(graph_, options.q == 1 ? 0 : graph.col.size()),
        random_(key),
        length_(options.length),
        nodes_(out.nodes.mutable_data<int64_t>()),
        edges_(options.with_edges ? out.edges.mutable_data<int64_t>() : nullptr) {
    const double lowest = std::min({options.p, 1.0, options.q});
    back_ = lowest / options.p;
    near_ = lowest;
    far_ = lowest / options.q;
  }

  /// Each round is a few tight loops over the walks, so that their reads overlap.
  void walk(int64_t first, int64_t count, const int64_t* starts) {
    std::array<Walk, kWalksAbreast> walks;  // NOLINT(*-member-init): filled as far as it is read
    for (int64_t at = 0; at < count; ++at) {
      const int64_t node = nodes_[(first + at) * (length_ + 1)] = starts[first + at];
      walks[at] = {random_.fork(first + at).bits(0), first + at, node, -1, {}, {}, 0, 0};
    }
    for (int64_t step = 0; step < length_; ++step) {
      std::array<Walk*, kWalksAbreast> pending;  // NOLINT(*-member-init): likewise
      int64_t waiting = 0;
      for (Walk& walk : std::span(walks.data(), count)) {
        walk.row_before = walk.row;
        walk.row = graph_.row(walk.node);
        walk.edge = -1;
        walk.next = walk.node;
        pending[waiting] = &walk;
        waiting += walk.row.length > 0 ? 1 : 0;
      }
      for (int64_t round = 0; waiting > 0; ++round) {
        waiting = propose(step, round, std::span(pending.data(), waiting));
      }
      for (Walk& walk : std::span(walks.data(), count)) {
        walk.before = std::exchange(walk.node, walk.next);
        graph_.prefetch_row(walk.node);
        nodes_[walk.number * (length_ + 1) + step + 1] = walk.node;
        if (edges_ != nullptr) edges_[walk.number * length_ + step] = walk.edge;
      }
    }
  }

 private:
  struct Walk {
    uint64_t key;
    int64_t number;
    int64_t node;
    int64_t before;
    Row row;
    Row row_before;
    int64_t edge;
    int64_t next;
  };

  /// Leaves the walks whose proposal was refused, and returns their number.
  int64_t propose(int64_t step, int64_t round, std::span<Walk*> walks) {
    const Random random = random_.fork(step).fork(round);
    if (round == kMostProposals) {
      for (Walk* walk : walks) draw_from_whole_row(*walk, random.fraction(walk->key));
      return 0;
    }
    for (Walk* walk : walks) {
      walk->edge = walk->row.begin + random.below(walk->key, walk->row.length);
      graph_.prefetch_neighbor(walk->edge);
    }
    std::array<std::pair<Walk*, bool>, kWalksAbreast> open;  // NOLINT(*-member-init): as above
    int64_t undecided = 0;
    int64_t refused = 0;
    for (Walk* walk : walks) {
      walk->next = graph_.neighbor(walk->edge);
      const double bar = step == 0 ? 0 : random.fraction(walk->key + 1);
      const bool returns = walk->next == walk->before;
      const bool if_near = bar <= (returns ? back_ : near_);
      const bool if_far = bar <= (returns ? back_ : far_);
      open[undecided] = {walk, if_near};
      undecided += int{if_near != if_far};
      walks[refused] = walk;
      refused += int{!if_near} & int{!if_far};
    }
    for (const auto& [walk, if_near] : std::span(open.data(), undecided)) {
      walks[refused] = walk;
      refused += int{search_.holds(walk->row_before, walk->next) != if_near};
    }
    return refused;
  }

  /// For odds so uneven that proposals would go on for long.
  void draw_from_whole_row(Walk& walk, double fraction) {
    const auto odds_of = [&](int64_t edge) {
      const int64_t next = graph_.neighbor(edge);
      if (next == walk.before) return back_;
      return near_ == far_ || search_.holds(walk.row_before, next) ? near_ : far_;
    };
    const int64_t last = walk.row.begin + walk.row.length - 1;
    double left = 0;
    for (int64_t edge = walk.row.begin; edge <= last; ++edge) left += odds_of(edge);
    left *= fraction;
    for (walk.edge = walk.row.begin; walk.edge < last; ++walk.edge) {
      left -= odds_of(walk.edge);
      if (left <= 0) break;
    }
    walk.next = graph_.neighbor(walk.edge);
  }

  Adjacency graph_;
  RowSearch search_;
  Random random_;
  int64_t length_;
  int64_t* nodes_;
  int64_t* edges_;
  double back_;  // The odds, of which the highest is 1.
  double near_;
  double far_;
};

}  // namespace

Walks biased_walk(Context& context, const Csr& graph, const View& given, const WalkOptions& options,
                  uint64_t key) {
  const Array start = checked_ids(context, "start", given, graph.rows());
  Walks out{
      context.allocate(DType::kInt64, {start.size(), options.length + 1}),
      context.allocate(DType::kInt64, {start.size(), options.with_edges ? options.length : 0})};
  Walker walker(graph, options, key, out);
  const int64_t grain = std::max(kWalksAbreast, 1024 / (options.length + 1));
  parallel_ranges(context, start.size(), grain, [&](int64_t begin, int64_t end) {
    for (; begin < end; begin += kWalksAbreast) {
      walker.walk(begin, std::min(kWalksAbreast, end - begin), start.data<int64_t>());
    }
  });
  return out;
}

const Provides<sparsel::biased_walk, biased_walk> kBiasedWalk;

}  // namespace sparsel::cpu

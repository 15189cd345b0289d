// Finds the nearest points. Whatever lies within a bound is collected without a branch, and only
// then put in order. A heap would mispredict several times for each point that it admits.
#pragma once

#include "cpu/simd/fans.h"

namespace sparsel::cpu::SPARSEL_ISA {

/// The candidates of one query.
template <class Scalar>
class Nearest {
 public:
  using Bits = std::conditional_t<sizeof(Scalar) == 4, int32_t, int64_t>;

  Nearest() = default;
  Nearest(const Queries<Scalar>& queries, int query, Scalar reach)
      : distances_(queries.distances + query * queries.room),
        ids_(queries.ids + query * queries.room),
        spare_distances_(queries.distances + kFan * queries.room),
        spare_ids_(queries.ids + kFan * queries.room),
        most_(queries.most) {
    set_reach(reach);
  }

  int64_t size() const { return size_; }
  bool was_trimmed() const { return last_id_ != kNoPoint; }
  Scalar farthest() const { return distances_[size_ - 1]; }

  SPARSEL_INLINE uint32_t within_reach(const Scalar* distances) const {
    return where_less<0>(distances, &beyond_);
  }

  /// Whether a box may hold a better point. Without the ids, a heap of duplicates would be searched
  /// whole for each of them.
  SPARSEL_INLINE bool may_improve(Scalar distance, int32_t lowest_id) const {
    return distance < reach_ || (distance == reach_ && lowest_id < last_id_);
  }

  SPARSEL_INLINE void offer(const Scalar* distances, const int32_t* ids) {
    size_ += compress(within_reach(distances), distances, ids, distances_ + size_, ids_ + size_);
    if (size_ > 2 * most_ + kFan) trim();
  }

  /// Keeps the nearest, in order.
  void trim() {
    if (size_ > kMostRanked) {
      sort_candidates(distances_, ids_, size_, most_);
    } else if (!rank<false>()) {
      rank<true>();
    }
    if (size_ < most_) return;
    size_ = most_;
    set_reach(farthest());
    last_id_ = ids_[size_ - 1];
  }

 private:
  static constexpr int kMostRanked = 256;

  void set_reach(Scalar reach) {
    reach_ = reach;
    beyond_ = bits_as<Scalar>(bits_as<Bits>(reach) + 1);
  }

  /// Sorts by counting the smaller ones. Unless it `BreaksTies`, it gives up if there is one.
  template <bool BreaksTies>
  bool rank() {
    using F = Fan<Scalar>;
    using Ranks = Vector<Bits, F::kLanes>;
    using Ids = Vector<int32_t, F::kLanes>;
    const int64_t size = size_;
    int64_t all_ranks = 0;
    for (int64_t first = 0; first < size; first += kFan) {
      Ranks ranks[F::kCount]{};
      for (int64_t other = 0; other < size; ++other) {
        SPARSEL_UNROLL
        for (int at = 0; at < F::kCount; ++at) {
          const typename F::V mine = F::part(distances_ + first, at);
          ranks[at] -= distances_[other] < mine;
          if constexpr (BreaksTies) {
            const auto ids = convert<Bits, F::kLanes>(load_raw<Ids>(ids_ + first + at * F::kLanes));
            ranks[at] -= (distances_[other] == mine) & (Bits{ids_[other]} < ids);
          }
        }
      }
      Bits places[kFan];
      __builtin_memcpy(places, ranks, sizeof(places));
      for (int64_t at = first; at < size && at < first + kFan; ++at) {
        all_ranks += places[at - first];
        spare_distances_[places[at - first]] = distances_[at];
        spare_ids_[places[at - first]] = ids_[at];
      }
    }
    if (2 * all_ranks != size * (size - 1)) return false;
    for (int64_t at = 0; at < size && at < most_; at += kFan) {
      __builtin_memcpy(distances_ + at, spare_distances_ + at, kFan * sizeof(Scalar));
      __builtin_memcpy(ids_ + at, spare_ids_ + at, kFan * sizeof(int32_t));
    }
    return true;
  }

  Scalar* distances_ = nullptr;
  int32_t* ids_ = nullptr;
  Scalar* spare_distances_ = nullptr;
  int32_t* spare_ids_ = nullptr;
  int64_t most_ = 0;
  int64_t size_ = 0;
  Scalar reach_ = 0;
  Scalar beyond_ = 0;  // The next number after reach_.
  int32_t last_id_ = kNoPoint;
};

/// With a bound that `is_tight`, the order of the children hardly matters.
template <class Scalar>
void search_node(const TreeView<Scalar>& tree, int level, int64_t node, const Scalar* query,
                 bool is_tight, Nearest<Scalar>& nearest) {
  const int64_t place = tree.first_node[level] + node;
  Scalar to_boxes[kFan];
  measure_node(tree, place, query, to_boxes);
  for (uint32_t left = nearest.within_reach(to_boxes); left != 0;) {
    int child = __builtin_ctz(left);
    const bool is_careful = !is_tight || nearest.was_trimmed();
    for (uint32_t others = is_careful ? left : 0; others != 0; others &= others - 1) {
      const int other = __builtin_ctz(others);
      child = to_boxes[other] < to_boxes[child] ? other : child;
    }
    left ^= 1U << child;
    if (is_careful) {
      left &= nearest.within_reach(to_boxes);
      if (!nearest.may_improve(to_boxes[child], tree.lowest_ids[place * kFan + child])) continue;
    }
    const int64_t below = node * kFan + child;
    if (level > 0) {
      search_node(tree, level - 1, below, query, is_tight, nearest);
    } else {
      Scalar to_points[1][kFan];
      measure_leaf<1>(tree, below, &query, to_points);
      nearest.offer(to_points[0], tree.ids + below * kFan);
    }
  }
}

/// Queries come in the order of a tree, so the last one tells about how far to look. A guess that
/// finds too few is widened once, and then dropped.
template <class Scalar>
void search_tree(const TreeView<Scalar>& tree, Queries<Scalar>& queries) {
  const Scalar margin = 1 + 1.5F / __builtin_sqrtf(static_cast<float>(queries.most));
  for (int query = 0; query < queries.count; ++query) {
    Scalar guess = queries.last_reach * margin;
    for (int attempt = guess < 0 ? 2 : 0;; ++attempt) {
      const Scalar reach = attempt < 2 && guess < queries.reach ? guess : queries.reach;
      Nearest<Scalar> nearest(queries, query, reach);
      search_node(tree, tree.levels - 1, 0, queries.points[query], attempt < 2, nearest);
      const bool is_full = nearest.size() >= queries.most;
      if (is_full || reach == queries.reach) {
        nearest.trim();
        queries.found[query] = nearest.size();
        queries.last_reach = is_full ? nearest.farthest() : reach;
        break;
      }
      guess *= margin * static_cast<Scalar>(queries.most + 1) / (nearest.size() + 1);
    }
  }
}

/// Every query meets a leaf while that is in the cache, several at a time in registers.
template <class Scalar>
void search_leaves(const TreeView<Scalar>& tree, Queries<Scalar>& queries) {
  constexpr int kAbreast = 8 / Fan<Scalar>::kCount;
  Nearest<Scalar> nearest[kFan];
  const int count = queries.count;
  for (int query = 0; query < kFan; ++query) {
    nearest[query] = {queries, query, queries.reach};
    if (query >= count) queries.points[query] = queries.points[0];
  }
  for (int64_t leaf = 0; leaf < tree.leaves; ++leaf) {
    Scalar to_points[kFan][kFan];
    for (int query = 0; query < count; query += kAbreast) {
      measure_leaf<kAbreast>(tree, leaf, queries.points + query, to_points + query);
    }
    for (int query = 0; query < count; ++query) {
      nearest[query].offer(to_points[query], tree.ids + leaf * kFan);
    }
  }
  for (int query = 0; query < count; ++query) {
    nearest[query].trim();
    queries.found[query] = nearest[query].size();
  }
}

template <class Scalar>
void search(const TreeView<Scalar>& tree, Queries<Scalar>& queries) {
  (tree.levels > 0 ? search_tree<Scalar> : search_leaves<Scalar>)(tree, queries);
}

}  // namespace sparsel::cpu::SPARSEL_ISA

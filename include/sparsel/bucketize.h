// Deals each bag's ids out to the shards of its feature's table.
#pragma once

#include <optional>
#include <vector>

#include "sparsel/context.h"

namespace sparsel {

/// Where an id goes, read as unsigned. For feature t, let W = my_size, s = block_sizes[t],
/// G = total_num_blocks[t] or else W, and k = G / W.
///
///   id < s * G   bucket id / (s * k), new id id % (s * k)
///   otherwise    bucket id % G / k,   new id id / G
///
/// With boundaries b = block_bucketize_pos[t], let j be the last one that is at most the id.
///
///   j < W        bucket j,            new id id - b[j]
///   otherwise    bucket id % W,       new id id / W
///
/// If s is 0 there, j is found for id % G * b.back() / G instead, and the new id is id / G.
struct Sharding {
  static constexpr int64_t kMaxBuckets = int64_t{1} << 20;

  View block_sizes;
  int64_t my_size;
  std::optional<View> total_num_blocks = std::nullopt;
  // NOLINTNEXTLINE(readability-redundant-member-init): it lets a braced list stop short quietly.
  std::vector<View> block_bucketize_pos = {};
  bool keep_orig_idx = false;                                    ///< The new id is the id.
  std::optional<View> keep_orig_idx_per_feature = std::nullopt;  ///< Bools that override it.
};

/// Bags of ids, feature by feature. All but the weights are int32 or int64.
struct Features {
  View lengths;
  View indices;
  std::optional<View> weights = std::nullopt;
  std::optional<View> batch_size_per_feature = std::nullopt;  ///< If absent, all are equal.
};

struct Buckets {
  Array lengths;  ///< Of every bag in bucket 0, then in bucket 1, and so on.
  Array indices;  ///< Each bag keeps its order.
  std::optional<Array> weights;
  std::optional<Array> positions;  ///< With `bucketize_pos`: where each id stood in its bag.
  std::optional<Array> slots;      ///< With `sequence`: where each id of the input went.
};

/// lengths [2, 1], indices [1, 7, 12], block_sizes [5], my_size 2
///   ->  lengths [1, 1, 1, 0], indices [1, 6, 2], slots [0, 2, 1]
SPARSEL_EXPORT Buckets block_bucketize_sparse_features(Context& context, const Features& features,
                                                       const Sharding& sharding,
                                                       bool bucketize_pos = false,
                                                       bool sequence = false);

}  // namespace sparsel

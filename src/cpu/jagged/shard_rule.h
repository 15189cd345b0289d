// Which bucket an id of one feature goes to, and as what. sparsel/bucketize.h has the formulas.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <type_traits>
#include <vector>

#include "cpu/indices.h"
#include "ops/divisor.h"
#include "ops/errors.h"
#include "sparsel/bucketize.h"

namespace sparsel::cpu {

class ShardRule {
 public:
  ShardRule(Context& context, const Sharding& sharding, int64_t feature)
      : buckets_(sharding.my_size),
        keeps_ids_(sharding.keep_orig_idx_per_feature
                       ? sharding.keep_orig_idx_per_feature->data<uint8_t>()[feature] != 0
                       : sharding.keep_orig_idx) {
    const int64_t size = Indices(sharding.block_sizes)[feature];
    if (size < 0) fail_negative("block_sizes", feature, size);
    is_hashed_ = size == 0;
    const int64_t blocks =
        sharding.total_num_blocks ? Indices(*sharding.total_num_blocks)[feature] : sharding.my_size;
    require(blocks > 0, Argument{"total_num_blocks"}, "[", feature, "] must be positive, but is ",
            blocks);
    by_blocks_ = Divisor(blocks);
    if (!sharding.block_bucketize_pos.empty()) {
      boundaries_ = to_vector(sharding.block_bucketize_pos[feature]);
      check_offsets(context, item_name("block_bucketize_pos", feature), boundaries_, kNoLimit);
      return;
    }
    require(blocks % sharding.my_size == 0, Argument{"total_num_blocks"}, "[", feature,
            "] must be a multiple of my_size, ", sharding.my_size, ", but is ", blocks);
    const int64_t local_blocks = blocks / sharding.my_size;
    int64_t local_rows = 0;
    require(!__builtin_mul_overflow(size, local_blocks, &local_rows), Argument{"block_sizes"}, "[",
            feature, "] is ", size, ", too large for ", local_blocks, " blocks in a bucket");
    by_local_blocks_ = Divisor(local_blocks);
    by_local_rows_ = Divisor(is_hashed_ ? 1 : local_rows);
  }

  /// Calls visit(at, bucket, new_id) for each of ids[begin, end).
  template <class Id, class Visitor>
  void apply(const Id* ids, int64_t begin, int64_t end, Visitor visit) const {
    if (boundaries_.empty()) {
      apply_blocks(ids, begin, end, visit);
    } else {
      apply_boundaries(ids, begin, end, visit);
    }
  }

 private:
  template <class Id, class Visitor>
  void apply_blocks(const Id* ids, int64_t begin, int64_t end, Visitor visit) const {
    const Divisor by_local_rows = by_local_rows_;
    const uint64_t direct_buckets = is_hashed_ ? 0 : buckets_;
    const bool keeps_ids = keeps_ids_;
    for (int64_t at = begin; at < end; ++at) {
      const uint64_t id = static_cast<std::make_unsigned_t<Id>>(ids[at]);
      auto [bucket, new_id] = by_local_rows.divide(id);
      if (bucket >= direct_buckets) {
        const auto [round, block] = by_blocks_.divide(id);
        bucket = by_local_blocks_.divide(block).quotient;
        new_id = round;
      }
      visit(at, bucket, keeps_ids ? id : new_id);
    }
  }

  template <class Id, class Visitor>
  void apply_boundaries(const Id* ids, int64_t begin, int64_t end, Visitor visit) const {
    using Unsigned = std::make_unsigned_t<Id>;
    const int64_t* boundaries = boundaries_.data();
    const int64_t count = std::ssize(boundaries_);
    for (int64_t at = begin; at < end; ++at) {
      const uint64_t id = static_cast<Unsigned>(ids[at]);
      uint64_t key = id;
      uint64_t new_id = 0;
      if (is_hashed_) {
        const auto [round, block] = by_blocks_.divide(id);
        key = by_blocks_.divide(static_cast<Unsigned>(block * boundaries[count - 1])).quotient;
        new_id = round;
      }
      if (key < static_cast<uint64_t>(boundaries[0])) {
        fail(Argument{"indices"}, "[", at, "] is ", ids[at],
             ", below the first of its block_bucketize_pos");
      }
      uint64_t bucket = 0;
      for (int64_t left = count; left > 1; left -= left / 2) {  // As many steps for every id.
        bucket += static_cast<uint64_t>(boundaries[bucket + left / 2]) <= key ? left / 2 : 0;
      }
      if (!is_hashed_) new_id = bucket < buckets_ ? id - boundaries[bucket] : id / buckets_;
      visit(at, bucket < buckets_ ? bucket : id % buckets_, keeps_ids_ ? id : new_id);
    }
  }

  uint64_t buckets_;
  bool keeps_ids_;
  bool is_hashed_;
  Divisor by_blocks_;
  Divisor by_local_blocks_;
  Divisor by_local_rows_;
  std::vector<int64_t> boundaries_;
};

}  // namespace sparsel::cpu

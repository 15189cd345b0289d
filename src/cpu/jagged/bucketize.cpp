// Bucket-major order that keeps each bag's order is a stable counting sort of the ids by bucket.
#include <algorithm>
#include <array>
#include <vector>

#include "cpu/backend.h"
#include "cpu/indices.h"
#include "cpu/jagged/shard_rule.h"
#include "cpu/loops/counting_sort.h"
#include "cpu/loops/scan.h"
#include "ops/visit.h"

namespace sparsel::cpu {
namespace {

/// Where each feature's ids start, and where the last one's end.
std::vector<int64_t> feature_offsets(Context& context, const Features& features, int64_t count,
                                     Indices offsets) {
  const int64_t bags = features.lengths.size();
  std::vector<int64_t> firsts(count + 1);
  if (features.batch_size_per_feature) {
    firsts =
        to_vector(offsets_of(context, "batch_size_per_feature", *features.batch_size_per_feature));
    require(firsts.back() == bags, "batch_size_per_feature adds up to ", firsts.back(),
            ", but there are ", bags, " lengths");
  } else {
    for (int64_t feature = 1; feature <= count; ++feature) firsts[feature] = bags / count * feature;
  }
  for (int64_t& first : firsts) first = offsets[first];
  return firsts;
}

template <class Id>
class Bucketing {
 public:
  Bucketing(Context& context, const Features& features, const Sharding& sharding,
            const View& offsets, Buckets& out)
      : features_(&features),
        out_(&out),
        offsets_(offsets),
        bags_(features.lengths.size()),
        buckets_(sharding.my_size),
        feature_offsets_(
            feature_offsets(context, features, sharding.block_sizes.size(), offsets_)) {
    rules_.reserve(sharding.block_sizes.size());
    for (int64_t feature = 0; feature < sharding.block_sizes.size(); ++feature) {
      rules_.emplace_back(context, sharding, feature);
    }
  }

  /// The sort shares out steps, one for each bag and each id. A bag stays with one thread.
  void run(Context& context) const {
    Scratch<int64_t> pointers(context, buckets_ + 1);
    counting_sort<int64_t>(
        context, bags_ + features_->indices.size(), buckets_, pointers.data(),
        [&](int64_t begin, int64_t end, int64_t* counts) {
          visit_index(out_->lengths.dtype(), [&]<class Length>(Length) {
            count<Length>(bag_at(begin), bag_at(end), counts);
          });
        },
        [&](int64_t begin, int64_t end, int64_t* cursors) {
          place(bag_at(begin), bag_at(end), cursors);
        });
  }

 private:
  using Block = std::array<int64_t, kBlock>;

  int64_t bag_at(int64_t step) const {
    return partition_point(bags_, [&](int64_t bag) { return offsets_[bag] + bag < step; });
  }

  /// Calls visit(rule, first, last) for the ids of some bags, at most kBlock at a time.
  template <class Visitor>
  void for_each_block(int64_t first_bag, int64_t end_bag, const Visitor& visit) const {
    for_each_run(Indices(feature_offsets_), offsets_[first_bag], offsets_[end_bag],
                 [&](int64_t feature, int64_t begin, int64_t end) {
                   for (; begin < end; begin += kBlock) {
                     visit(rules_[feature], begin, std::min<int64_t>(begin + kBlock, end));
                   }
                 });
  }

  template <class Length>
  void count(int64_t first_bag, int64_t end_bag, int64_t* counts) const {
    auto* lengths = out_->lengths.mutable_data<Length>();
    // Lengths are zeroed just ahead of the counting, which then finds them in the cache.
    int64_t zeroed = first_bag;
    const auto zero_until = [&](int64_t bag) {
      if (bag <= zeroed) return;
      const int64_t stop = std::min(std::max(bag, zeroed + kBlock), end_bag);
      for (int64_t bucket = 0; bucket < buckets_; ++bucket) {
        std::fill_n(lengths + bucket * bags_ + zeroed, stop - zeroed, 0);
      }
      zeroed = stop;
    };
    Block bag_of;
    for_each_block(first_bag, end_bag, [&](const ShardRule& rule, int64_t begin, int64_t end) {
      expand_rows(offsets_, begin, end, bag_of.data());
      zero_until(bag_of[end - begin - 1] + 1);
      rule.apply(features_->indices.data<Id>(), begin, end,
                 [=, bag = bag_of.data(), bags = bags_](int64_t at, uint64_t bucket, uint64_t) {
                   ++lengths[bucket * bags + bag[at - begin]];
                   ++counts[bucket];
                 });
    });
    zero_until(end_bag);
  }

  void place(int64_t first_bag, int64_t end_bag, int64_t* cursors) const {
    Block slots;
    for_each_block(first_bag, end_bag, [&](const ShardRule& rule, int64_t begin, int64_t end) {
      rule.apply(features_->indices.data<Id>(), begin, end,
                 [=, slot = slots.data(), ids = out_->indices.mutable_data<Id>(),
                  size = out_->indices.size()](int64_t at, uint64_t bucket, uint64_t new_id) {
                   ids[slot[at - begin] = confined(cursors[bucket]++, size)] =
                       static_cast<Id>(new_id);
                 });
      follow(slots, begin, end - begin);
    });
  }

  /// Writes the optional results for a block of ids that went to `slots`.
  void follow(const Block& slots, int64_t begin, int64_t size) const {
    if (out_->slots) std::copy_n(slots.begin(), size, out_->slots->mutable_data<Id>() + begin);
    if (out_->weights) {
      visit_bits(out_->weights->dtype(), [&]<class Bits>(Bits) {
        const Bits* from = features_->weights->data<Bits>() + begin;
        Bits* to = out_->weights->mutable_data<Bits>();
        for (int64_t at = 0; at < size; ++at) to[slots[at]] = from[at];
      });
    }
    if (out_->positions) {
      Block bag_of;
      expand_rows(offsets_, begin, begin + size, bag_of.data());
      Id* positions = out_->positions->mutable_data<Id>();
      const Indices offsets = offsets_;
      for (int64_t at = 0; at < size; ++at) {
        positions[slots[at]] = static_cast<Id>(begin + at - offsets[bag_of[at]]);
      }
    }
  }

  const Features* features_;
  const Buckets* out_;
  Indices offsets_;
  int64_t bags_;
  int64_t buckets_;
  std::vector<int64_t> feature_offsets_;
  std::vector<ShardRule> rules_;
};

}  // namespace

Buckets block_bucketize_sparse_features(Context& context, const Features& features,
                                        const Sharding& sharding, bool bucketize_pos,
                                        bool sequence) {
  const int64_t bags = features.lengths.size();
  const int64_t ids = features.indices.size();
  const Array offsets = offsets_of(context, "lengths", features.lengths);
  require(Indices(offsets)[bags] == ids, "lengths add up to ", Indices(offsets)[bags],
          ", but there are ", ids, " indices");

  const DType id_dtype = features.indices.dtype();
  const Shape lengths_shape{sharding.my_size, bags};
  Buckets out{context.allocate(features.lengths.dtype(), {lengths_shape.elements()}),
              context.allocate(id_dtype, features.indices.shape()), std::nullopt, std::nullopt,
              std::nullopt};
  if (features.weights) {
    out.weights = context.allocate(features.weights->dtype(), features.weights->shape());
  }
  if (bucketize_pos) out.positions = context.allocate(id_dtype, features.indices.shape());
  if (sequence) out.slots = context.allocate(id_dtype, {ids});
  visit_index(id_dtype, [&]<class Id>(Id) {
    Bucketing<Id>(context, features, sharding, offsets, out).run(context);
  });
  return out;
}

const Provides<sparsel::block_bucketize_sparse_features, block_bucketize_sparse_features>
    kBlockBucketizeSparseFeatures;

}  // namespace sparsel::cpu

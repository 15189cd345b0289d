// Bucket-major order that keeps each bag's order is a stable sort of the ids by bucket.
#include "gpu/backend.h"
#include "gpu/jagged/lengths.h"
#include "gpu/loops/carrier.h"
#include "gpu/loops/sorting.h"
#include "ops/divisor.h"

namespace sparsel::gpu {
namespace {

struct Destination {
  uint64_t bucket;
  uint64_t id;
};

/// The formulas of sparsel/bucketize.h for one feature.
struct ShardRule {
  SPARSEL_DEVICE Destination by_block(uint64_t id, uint64_t buckets) const {
    const Divisor::Result direct = by_local_rows.divide(id);
    if (!is_hashed && direct.quotient < buckets) return {direct.quotient, direct.remainder};
    const Divisor::Result hashed = by_blocks.divide(id);
    return {by_local_blocks.divide(hashed.remainder).quotient, hashed.quotient};
  }

  /// Ids wrap around at `mask`. Returns false for one below the first boundary.
  SPARSEL_DEVICE bool by_boundary(uint64_t id, uint64_t mask, uint64_t buckets,
                                  Destination& out) const {
    const Divisor::Result hashed = by_blocks.divide(id);
    const uint64_t scaled = hashed.remainder * boundaries[boundary_count - 1] & mask;
    const uint64_t key = is_hashed ? by_blocks.divide(scaled).quotient : id;
    const int64_t reached = partition_point(0, boundary_count, [&](int64_t at) {
      return static_cast<uint64_t>(boundaries[at]) <= key;
    });
    if (reached == 0) return false;
    const auto bucket = static_cast<uint64_t>(reached - 1);
    out = bucket < buckets ? Destination{bucket, id - boundaries[bucket]}
                           : Destination{id % buckets, id / buckets};
    if (is_hashed) out.id = hashed.quotient;
    return true;
  }

  Indices boundaries{std::nullopt};
  int64_t boundary_count = 0;
  Divisor by_blocks;
  Divisor by_local_blocks;
  Divisor by_local_rows;
  bool is_hashed = false;
  bool keeps_ids = false;
};

/// Each feature's boundaries are an array of their own. Their addresses travel as parameters.
struct BoundaryLists {
  static constexpr int kCount = 64;

  struct List {
    Indices boundaries{std::nullopt};
    int64_t size = 0;
  } lists[kCount];
};

void attach_boundaries(Call& call, const std::vector<View>& given, ShardRule* rules) {
  const Check negative = call.check("block_bucketize_pos[{}][0] must be >= 0, but is {}");
  const Check decrease = call.check(
      "block_bucketize_pos[{}] must not decrease, but block_bucketize_pos[{}][{}] is {} after {}");
  for (int64_t first = 0; first < std::ssize(given); first += BoundaryLists::kCount) {
    const int64_t count = std::min<int64_t>(BoundaryLists::kCount, std::ssize(given) - first);
    BoundaryLists batch;
    for (int64_t at = 0; at < count; ++at) {
      batch.lists[at] = {Indices(given[first + at]), given[first + at].size()};
    }
    for_each(call, count, [=] __device__(int64_t at) {
      const int64_t feature = first + at;
      const Indices list = rules[feature].boundaries = batch.lists[at].boundaries;
      const int64_t size = rules[feature].boundary_count = batch.lists[at].size;
      if (list[0] < 0) refuse(negative, feature, feature, list[0]);
      for (int64_t i = 1; i < size; ++i) {
        if (list[i] >= list[i - 1]) continue;
        return refuse(decrease, feature, feature, feature, i, list[i], list[i - 1]);
      }
    });
  }
}

/// Whatever is refused, every rule gives buckets below my_size.
Scratch<ShardRule> make_rules(Call& call, const Sharding& sharding) {
  const Check negative = call.check("block_sizes");
  const Check no_blocks = call.check("total_num_blocks[{}] must be positive, but is {}");
  const Check uneven =
      call.check("total_num_blocks[{}] must be a multiple of my_size, {}, but is {}");
  const Check vast = call.check("block_sizes[{}] is {}, too large for {} blocks in a bucket");
  Scratch<ShardRule> out(call.context(), sharding.block_sizes.size());
  ShardRule* rules = out.data();
  const Indices sizes(sharding.block_sizes);
  const Indices totals(sharding.total_num_blocks);
  const auto& flags = sharding.keep_orig_idx_per_feature;
  const uint8_t* keeps = flags ? flags->data<uint8_t>() : nullptr;
  const int64_t buckets = sharding.my_size;
  const bool has_boundaries = !sharding.block_bucketize_pos.empty();
  ShardRule blank;
  blank.keeps_ids = sharding.keep_orig_idx;
  for_each(call, sharding.block_sizes.size(), [=] __device__(int64_t at) {
    ShardRule& rule = rules[at] = blank;
    const int64_t size = sizes[at];
    const int64_t blocks = totals.data != nullptr ? totals[at] : buckets;
    if (size < 0) return report(negative, {Fault::kNegative, at, size, 0});
    if (blocks <= 0) return refuse(no_blocks, at, at, blocks);
    if (!has_boundaries) {
      const int64_t local_blocks = blocks / buckets;
      if (blocks % buckets != 0) return refuse(uneven, at, at, buckets, blocks);
      if (size > INT64_MAX / local_blocks) return refuse(vast, at, at, size, local_blocks);
      rule.by_local_blocks = Divisor(local_blocks);
      rule.by_local_rows = Divisor(size == 0 ? 1 : size * local_blocks);
    }
    rule.by_blocks = Divisor(blocks);
    rule.is_hashed = size == 0;
    if (keeps != nullptr) rule.keeps_ids = keeps[at] != 0;
  });
  if (has_boundaries) attach_boundaries(call, sharding.block_bucketize_pos, rules);
  return out;
}

struct Router {
  SPARSEL_DEVICE Destination route(int64_t at, int64_t bag) const {
    const ShardRule& rule = rules[first_bags.raw.data != nullptr ? first_bags.row_of(bag)
                                                                 : by_batch.divide(bag).quotient];
    const uint64_t mask = ids.wide ? UINT64_MAX : UINT32_MAX;
    const uint64_t id = ids[at] & mask;
    Destination out{0, id};
    if (rule.boundary_count == 0) {
      out = rule.by_block(id, buckets);
    } else if (!rule.by_boundary(id, mask, buckets, out)) {
      refuse(too_low, at, at, ids[at]);
    }
    return {out.bucket, rule.keeps_ids ? id : out.id};
  }

  Indices ids;
  const ShardRule* rules;
  uint64_t buckets;
  Pointers first_bags;  // Of each feature, or null if each has as many.
  Divisor by_batch;
  Check too_low;
};

void deal(Call& call, const Features& features, const RowFinder& finder, const Router& router,
          Buckets& out) {
  const int64_t size = features.indices.size();
  const int64_t bags = finder.pointers.rows;
  Array routed = call.context().allocate(features.indices.dtype(), {size});
  const MutableIndices new_ids(routed);
  const MutableIndices lengths(out.lengths);
  const Sorted sorted = sort_by(call, size, bits_below(router.buckets), [=] __device__(int64_t at) {
    const int64_t bag = finder.row_of(at);
    const Destination to = router.route(at, bag);
    new_ids.set(at, static_cast<int64_t>(to.id));
    lengths.increment(static_cast<int64_t>(to.bucket) * bags + bag);
    return static_cast<int64_t>(to.bucket);
  });

  const Indices order(sorted.order);
  const Carrier ids({routed}, out.indices);
  const Carrier weights({features.weights}, out.weights ? *out.weights : out.indices);
  const MutableIndices positions(out.positions);
  const MutableIndices slots(out.slots);
  for_each(call, size, [=] __device__(int64_t slot) {
    const int64_t at = order[slot];
    ids.move(slot, at);
    weights.move(slot, at);
    if (positions.data != nullptr) positions.set(slot, at - finder.pointers[finder.row_of(at)]);
    if (slots.data != nullptr) slots.set(at, slot);
  });
}

}  // namespace

Buckets block_bucketize_sparse_features(Call& call, const Features& features,
                                        const Sharding& sharding, bool bucketize_pos,
                                        bool sequence) {
  Context& context = call.context();
  const int64_t bags = features.lengths.size();
  const int64_t ids = features.indices.size();
  const int64_t count = sharding.block_sizes.size();
  const Array offsets =
      offsets_of(call, features.lengths,
                 {call.check("lengths"),
                  call.check("the sum of lengths overflows"),
                  {call.check("lengths add up to {}, but there are {} indices"), ids, true}});
  std::optional<Array> first_bags;
  if (features.batch_size_per_feature) {
    first_bags =
        offsets_of(call, *features.batch_size_per_feature,
                   {call.check("batch_size_per_feature"),
                    call.check("the sum of batch_size_per_feature overflows"),
                    {call.check("batch_size_per_feature adds up to {}, but there are {} lengths"),
                     bags, true}});
  }
  const Scratch<ShardRule> rules = make_rules(call, sharding);

  const DType id_dtype = features.indices.dtype();
  const Shape& shape = features.indices.shape();
  Buckets out{
      context.allocate(features.lengths.dtype(), {Shape{sharding.my_size, bags}.elements()}),
      context.allocate(id_dtype, shape), std::nullopt, std::nullopt, std::nullopt};
  if (features.weights) {
    out.weights = context.allocate(features.weights->dtype(), features.weights->shape());
  }
  if (bucketize_pos) out.positions = context.allocate(id_dtype, shape);
  if (sequence) out.slots = context.allocate(id_dtype, {ids});
  fill_zeros(call, out.lengths);
  if (bags == 0 || count == 0) return out;  // Any ids have been refused.

  const RowMap map(call, {offsets, ids});
  const Router router{
      .ids = Indices(features.indices),
      .rules = rules.data(),
      .buckets = static_cast<uint64_t>(sharding.my_size),
      .first_bags = first_bags ? Pointers(*first_bags, bags) : Pointers(),
      .by_batch = Divisor(std::max<int64_t>(bags / count, 1)),
      .too_low = call.check("indices[{}] is {}, below the first of its block_bucketize_pos")};
  deal(call, features, map.finder(), router, out);
  return out;
}

const Provides<sparsel::block_bucketize_sparse_features, block_bucketize_sparse_features>
    kBlockBucketizeSparseFeatures;

}  // namespace sparsel::gpu

#include "sparsel/bucketize.h"

#include "ops/backend.h"
#include "ops/checks.h"
#include "ops/errors.h"

namespace sparsel {
namespace {

void check_per_feature(std::string_view name, const std::optional<View>& view, DTypes allowed,
                       int64_t features) {
  if (!view) return;
  check_dtype(name, *view, allowed);
  check_shape(name, *view, {features});
}

void check_sharding(const Sharding& sharding) {
  check_vector("block_sizes", sharding.block_sizes, kIndexDTypes);
  const int64_t features = sharding.block_sizes.size();
  require(1 <= sharding.my_size && sharding.my_size <= Sharding::kMaxBuckets, Argument{"my_size"},
          " must be 1 to ", Sharding::kMaxBuckets, ", but is ", sharding.my_size);
  check_per_feature("total_num_blocks", sharding.total_num_blocks, kIndexDTypes, features);
  check_per_feature("keep_orig_idx_per_feature", sharding.keep_orig_idx_per_feature,
                    std::array{DType::kBool}, features);
  const int64_t lists = std::ssize(sharding.block_bucketize_pos);
  require(lists == 0 || lists == features, Argument{"block_bucketize_pos"}, " must hold ", features,
          " tensors, but holds ", lists);
  for (const View& boundaries : sharding.block_bucketize_pos) {
    check_pointer_vector("block_bucketize_pos", boundaries, kIndexDTypes);
  }
}

}  // namespace

Buckets block_bucketize_sparse_features(Context& context, const Features& features,
                                        const Sharding& sharding, bool bucketize_pos,
                                        bool sequence) {
  return run_operator<block_bucketize_sparse_features>(context, [&](auto kernel) {
    check_dtype("lengths", features.lengths, kIndexDTypes);
    check_dtype("indices", features.indices, kIndexDTypes);
    if (features.weights) {
      require(features.weights->size() == features.indices.size(), Argument{"weights"},
              " has shape ", features.weights->shape(), ", but there are ", features.indices.size(),
              " indices");
    }
    if (bucketize_pos || sequence) {
      check_countable("indices", features.indices.dtype(), features.indices.size());
    }
    check_sharding(sharding);
    const int64_t count = sharding.block_sizes.size();
    check_per_feature("batch_size_per_feature", features.batch_size_per_feature, kIndexDTypes,
                      count);
    if (!features.batch_size_per_feature) {
      check_shares("lengths", features.lengths.size(), "block_sizes", count);
    }
    return kernel(context, features, sharding, bucketize_pos, sequence);
  });
}

}  // namespace sparsel

// Reads and checks the metadata of a lookup: where each table lies, and where each bag's row goes.
#pragma once

#include <vector>

#include "cpu/indices.h"
#include "sparsel/embedding.h"

namespace sparsel::cpu {

struct Feature {
  RowFormat format;
  int64_t start;  // In elements of Tables::weights.
  int64_t rows;
  int64_t width;
  int64_t stride;  // In bytes.
  int64_t first_entry;
  int64_t end_entry;

  bool has_ids() const { return end_entry > first_entry; }
};

/// Consecutive bags of one feature, whose results lie evenly spaced.
struct BagBlock {
  int64_t feature;
  int64_t first_bag;
  int64_t end_bag;
  int64_t out_start;
  int64_t out_stride;
};

/// Without pooling, each id counts as a bag.
class Layout {
 public:
  /// A forward pass reads the offsets through a RowWalk alone, and so needs no snapshot of them.
  enum class Use : uint8_t { kForward, kBackward };

  /// `size` is the result's last dimension.
  Layout(Context& context, const Tables& tables, const Bags& bags, int64_t size,
         Use use = Use::kBackward);

  const std::vector<Feature>& features() const { return features_; }
  /// In the order of the bags. None is empty or of width 0.
  const std::vector<BagBlock>& blocks() const { return blocks_; }
  const View& ptr() const { return unit_ptr_ ? *unit_ptr_ : bags_.offsets; }
  int64_t length_bits() const { return length_bits_; }

  /// For the entries [begin, end) of a block, writes where the result of each one's bag starts and,
  /// unless `factors` is null, its derivative by the entry's row, leaving out the sample weight.
  void locate(const BagBlock& block, int64_t begin, int64_t end, int64_t* at, float* factors) const;

  /// Throws for the first of a feature's ids in [begin, end) that is neither a row nor -1.
  void check_ids(int64_t feature, int64_t begin, int64_t end) const;

 private:
  void read_features(Context& context, const Tables& tables);
  void count_rows(const Tables& tables);
  void place_pooled(int64_t size);
  void place_unpooled(Context& context, int64_t size);
  void place_variable(const VariableSizes& batch, int64_t size);
  void add(const BagBlock& block);
  int64_t first_bag(int64_t feature) const;

  Snapshots steady_;
  Bags bags_;
  std::vector<Feature> features_;
  std::vector<BagBlock> blocks_;
  std::optional<Array> unit_ptr_;
  int64_t length_bits_;
};

/// 0, 1, 2 and so on to `last`: the pointers of bags that hold one id each.
Array unit_pointers(Context& context, int64_t last);

}  // namespace sparsel::cpu

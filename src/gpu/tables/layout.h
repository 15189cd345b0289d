// Reads and checks the metadata of a lookup on the device: where each table lies, and where each
// bag's row goes. Whatever the metadata says, nothing here leads outside an array.
#pragma once

#include "gpu/indices.h"
#include "gpu/tables/rows.h"
#include "ops/divisor.h"

namespace sparsel::gpu {

/// One that is refused has no rows and no width.
struct alignas(16) Feature {
  int64_t start;  // In elements of Tables::weights.
  int64_t rows;
  int stride;  // In bytes.
  int width;
  int owner;  // The first feature that has ids, and columns, in the same table.
  RowFormat format;
  bool in_quads;  // Whether a QuadReader can read it.
  bool has_ids;
  int64_t column;
  int64_t first_entry;
};

struct Bag {
  int feature;
  int64_t begin;
  int64_t end;
  int64_t place;  // Of its row in the result. Negative if the metadata leaves no room for it.
};

/// Without pooling, each id counts as a bag.
struct Layout {
  SPARSEL_DEVICE int64_t first_bag(int64_t feature) const {
    return first_bags.raw.data != nullptr ? first_bags[feature] : feature * batch;
  }

  SPARSEL_DEVICE Bag bag(int64_t at) const {
    Bag found{0, at, at + 1, 0};
    if (pooling == Pooling::kNone) {
      found.feature = static_cast<int>(partition_point(
          0, count - 1, [&](int64_t before) { return features[before + 1].first_entry <= at; }));
      found.place = at * size;
    } else if (first_bags.raw.data != nullptr) {
      found = {static_cast<int>(first_bags.row_of(at)), offsets[at], offsets[at + 1], 0};
      found.place = place_among_ranks(found.feature, at - first_bags[found.feature]);
    } else {
      const Divisor::Result split = by_batch.divide(at);
      found = {static_cast<int>(split.quotient), offsets[at], offsets[at + 1], 0};
      found.place =
          add(static_cast<int64_t>(split.remainder) * size, features[found.feature].column);
    }
    if (found.place > results - features[found.feature].width) found.place = -1;
    return found;
  }

  /// `finder` searches the offsets. There must be a bag.
  SPARSEL_DEVICE Bag bag_of(int64_t entry, const RowFinder& finder) const {
    return bag(pooling == Pooling::kNone ? entry : finder.row_of(entry));
  }

  SPARSEL_DEVICE int64_t place_among_ranks(int feature, int64_t bag) const {
    if (ranks == 0) return -1;
    const int64_t row = feature * (ranks + 1);
    const int64_t rank = partition_point(
        0, ranks - 1, [&](int64_t before) { return rank_bags[row + before + 1] <= bag; });
    return add(out_starts[rank * count + feature],
               multiply<int64_t>(subtract(bag, rank_bags[row + rank]), features[feature].width));
  }

  /// Whether the id at this entry is a row. Reports it unless it is that, or -1.
  SPARSEL_DEVICE bool accept(int64_t entry, int feature, int64_t rows) const {
    const int64_t id = ids[entry];
    if (is_valid_id(id, rows)) return true;
    if (id != -1) refuse<Fault::kWordedId>(id_check, entry, entry, id, feature, rows);
    return false;
  }

  SPARSEL_DEVICE const char* first_row(const Feature& feature) const {
    return tables + feature.start * element_bytes;
  }

  /// The derivative of a bag's result by one of its rows, leaving out the sample weight.
  SPARSEL_DEVICE float factor(const Bag& bag) const {
    return pooling == Pooling::kMean ? 1 / static_cast<float>(bag.end - bag.begin) : 1;
  }

  const Feature* features;
  int64_t count;
  const char* tables;
  int element_bytes;
  Decoder decode;

  Indices ids;
  const float* weights;
  Pointers offsets;
  Pooling pooling;
  int64_t bags;
  int64_t size;     // The result's last dimension,
  int64_t results;  // and its elements.

  int64_t batch;
  Divisor by_batch;
  Pointers first_bags;  // Null unless the batch is variable.
  Indices rank_bags;
  Indices out_starts;
  int64_t ranks;

  Check id_check;
};

/// Owns what a Layout points to.
class LayoutMemory {
 public:
  /// Queues the checks of all but the ids. `size` is the result's last dimension.
  LayoutMemory(Call& call, const Tables& tables, const Bags& bags, int64_t size);

  const Layout& layout() const { return layout_; }
  int64_t mean_width() const;

 private:
  Scratch<Feature> features_;
  Layout layout_;
};

}  // namespace sparsel::gpu

// Groups a batch's ids by the table row that they name.
#pragma once

#include "gpu/loops/sorting.h"
#include "gpu/tables/layout.h"

namespace sparsel::gpu {

/// One id's part in its row's gradient: `factor` times the result's gradient from `place` on.
struct alignas(16) Use {
  int64_t place;
  float factor;
  int owner;  // The feature that stands for the table. Negative for a pruned or a bad id.
};

/// The uses of one row are neighbours, in the order of the ids.
struct SortedUses {
  SPARSEL_DEVICE Use operator[](int64_t at) const { return by_entry[order[at]]; }

  const Use* by_entry;
  Indices keys;  // Where in Tables::weights each one's row starts.
  Indices order;
  int64_t size;
};

/// Checks an id, notes its use, and gives its key.
struct UseWriter {
  SPARSEL_DEVICE int64_t operator()(int64_t entry) const {
    const Bag bag = layout.bag_of(entry, {layout.offsets});
    const Feature& feature = layout.features[bag.feature];
    const Feature& owner = layout.features[feature.owner];
    const int64_t id = layout.ids[entry];
    const bool counts = layout.accept(entry, bag.feature, feature.rows) && bag.place >= 0 &&
                        feature.has_ids && feature.width > 0 && feature.width == owner.width &&
                        id < owner.rows;
    const float weight = layout.weights != nullptr ? layout.weights[entry] : 1;
    uses[entry] = {bag.place, layout.factor(bag) * weight, counts ? feature.owner : -1};
    return counts ? feature.start + id * feature.width : table_elements;
  }

  Layout layout;
  Use* uses;
  int64_t table_elements;  // The key of an id that names no row, which so goes after all others.
};

}  // namespace sparsel::gpu

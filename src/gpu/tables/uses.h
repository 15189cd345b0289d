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

/// Group g is uses[starts[g]] to before uses[starts[g + 1]], in the order of the ids.
struct RowGroups {
  const Use* uses;
  Indices keys;  // Of each use: where in Tables::weights its row starts.
  Indices starts;
  const int64_t* count;
};

/// Owns what RowGroups points to.
struct GroupMemory {
  RowGroups groups() const {
    return {uses.data(), Indices(keys), Indices(starts), count.data<int64_t>()};
  }

  Scratch<Use> uses;
  Array keys;
  Array starts;
  Array count;
};

/// Checks the ids, of which there must be some, in at least one bag. With `is_update`, there are no
/// groups if the device has any fault pending.
GroupMemory group_uses(Call& call, const Layout& layout, int64_t table_elements, bool is_update);

}  // namespace sparsel::gpu

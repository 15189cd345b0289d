// Groups the ids of a batch by the table row that they refer to.
#pragma once

#include <vector>

#include "cpu/tables/layout.h"
#include "cpu/tables/pooling.h"

namespace sparsel::cpu {

/// The groups of one table. Its first feature that has ids stands for all that share it.
struct TableGroups {
  int64_t feature;
  int64_t first_group;
  int64_t end_group;
};

/// Group g is all uses of table row rows[g], or of no row if that is -1. They are ptr[g] to
/// ptr[g + 1] - 1, in the order of the ids. Use u adds factors[u] times the gradient that starts at
/// element places[u].
struct Uses {
  std::vector<TableGroups> tables;
  Array ptr;
  Array rows;  // Followed by kUpdateLookahead times -1.
  Array places;
  std::optional<Array> factors;
};

/// Checks every id, so that nothing can fail once rows are being changed.
Uses group_uses(Context& context, const Layout& layout, const Bags& bags, int64_t grad_size);

/// The same for one table, of a width other than 0, whose bags' gradients lie row after row.
/// Without offsets, each id is a bag.
Uses group_table(Context& context, const Shape& table, const View& ids,
                 const std::optional<View>& offsets = std::nullopt,
                 const std::optional<View>& weights = std::nullopt);

/// The piece that sums the gradient of each of a table's groups, and hands it to the kernel.
Piece sums_of(const Uses& uses, const TableGroups& table, const View& grad, int64_t width,
              UpdateKernel kernel, const void* state);
void apply_sums(Context& context, const Uses& uses, std::span<const Piece> pieces);

}  // namespace sparsel::cpu

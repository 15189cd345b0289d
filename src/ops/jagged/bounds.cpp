#include "ops/jagged/bounds.h"

#include "ops/backend.h"
#include "ops/checks.h"
#include "ops/errors.h"

namespace sparsel {
namespace {

void check_bags(const View& rows_per_table, const View& indices, const View& offsets,
                const std::optional<View>& b_offsets) {
  check_vector("rows_per_table", rows_per_table, kIndexDTypes);
  check_vector("indices", indices, kIndexDTypes);
  check_pointer_vector("offsets", offsets, kIndexDTypes);
  check_countable("offsets", offsets.dtype(), indices.size() + 1);
  if (b_offsets) {
    check_dtype("B_offsets", *b_offsets, kIndexDTypes);
    check_shape("B_offsets", *b_offsets, {rows_per_table.size() + 1});
  } else {
    check_shares("offsets", offsets.size() - 1, "rows_per_table", rows_per_table.size());
  }
}

}  // namespace

BoundsFaults bounds_check_indices(Context& context, const View& rows_per_table,
                                  const MutableView& indices, const MutableView& offsets,
                                  bool repair, const std::optional<View>& b_offsets) {
  return run_operator<bounds_check_indices>(context, [&](auto kernel) {
    check_bags(rows_per_table, indices, offsets, b_offsets);
    return kernel(context, rows_per_table, indices, offsets, repair, b_offsets);
  });
}

BoundsFaults repair_bounds(Context& context, const View& rows_per_table, const MutableView& indices,
                           const MutableView& offsets, const std::optional<View>& b_offsets,
                           const std::optional<MutableView>& count) {
  return run_operator<repair_bounds>(context, [&](auto kernel) {
    check_bags(rows_per_table, indices, offsets, b_offsets);
    return kernel(context, rows_per_table, indices, offsets, b_offsets, count);
  });
}

}  // namespace sparsel

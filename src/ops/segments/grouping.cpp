#include "sparsel/grouping.h"

#include "ops/backend.h"
#include "ops/checks.h"

namespace sparsel {

GroupedIds group_ids(Context& context, const View& ids, int64_t count) {
  return run_operator<group_ids>(context, [&](auto kernel) {
    check_vector("ids", ids, kIndexDTypes);
    check_count("entries", ids.size());
    check_count("segments", count);
    return kernel(context, ids, count);
  });
}

void refresh_grouping(Context& context, const View& ids, const std::optional<View>& rowptr,
                      const KeptGrouping& kept) {
  run_operator<refresh_grouping>(context, [&](auto kernel) {
    check_vector("ids", ids, kIndexDTypes);
    check_pointer_vector("ptr", kept.ptr);
    check_dtype("order", kept.order, kIndexDTypes);
    check_shape("order", kept.order, ids.shape());
    require(rowptr.has_value() == kept.row.has_value(), "rowptr and row must come together");
    if (rowptr) {
      check_pointer_vector("rowptr", *rowptr, kIndexDTypes);
      check_dtype("row", *kept.row, kIndexDTypes);
      check_shape("row", *kept.row, ids.shape());
    }
    check_dtype("watch", kept.watch, kInt64);
    check_shape("watch", kept.watch, {3});
    kernel(context, ids, rowptr, kept);
  });
}

}  // namespace sparsel

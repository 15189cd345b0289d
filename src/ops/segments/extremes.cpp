#include "sparsel/extremes.h"

#include "ops/backend.h"
#include "ops/checks.h"

namespace sparsel {

Extremes extremes_by_ids(Context& context, const View& ids, const View& table, int64_t count,
                         Reduce reduce) {
  return run_operator<extremes_by_ids>(context, [&](auto kernel) {
    check_vector("ids", ids, kIndexDTypes);
    check_dtype("table", table, kNumberDTypes);
    check_rank("table", table, 2);
    check_shape("table", table, {ids.size(), table.shape()[1]});
    check_count("entries", ids.size());
    check_count("segments", count);
    require(reduce == Reduce::kMin || reduce == Reduce::kMax, Argument{"reduce"},
            " must be min or max, but is ", static_cast<int64_t>(reduce));
    return kernel(context, ids, table, count, reduce);
  });
}

Array place_winners(Context& context, const View& arg, const View& grad, int64_t rows) {
  return run_operator<place_winners>(context, [&](auto kernel) {
    check_rank("grad", grad, 2);
    check_dtype("arg", arg, kInt64);
    check_shape("arg", arg, grad.shape());
    check_size("rows", rows);
    return kernel(context, arg, grad, rows);
  });
}

}  // namespace sparsel

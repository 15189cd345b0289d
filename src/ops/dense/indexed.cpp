#include "ops/dense/indexed.h"

#include "ops/checks.h"
#include "ops/dense/planning.h"

namespace sparsel::dense {

void gather(Context& context, const View& table, const View& ids, const MutableView& out) {
  run_operator<gather>(context, [&](auto kernel) {
    check_rank("the table", table, 4);
    check_rank("ids", ids, 2);
    check_dtype("ids", ids, kIndexDTypes);
    const Shape& sizes = table.shape();
    check_shape("ids", ids, {sizes[0], ids.shape()[1]});
    check_dtype("out", out, std::array{table.dtype()});
    check_shape("out", out, {sizes[0], sizes[1], ids.shape()[1], sizes[3]});
    if (ids.size() > 0) kernel(context, table, ids, out);
  });
}

void scatter(Context& context, Update update, const MutableView& table, const View& ids,
             const View& values) {
  run_operator<scatter>(context, [&](auto kernel) {
    check_rank("the table", table, 2);
    check_vector("ids", ids, kIndexDTypes);
    require(ids.size() <= INT32_MAX, "at most ", INT32_MAX, " ids work, but got ", ids.size());
    check_dtype("values", values, std::array{table.dtype()});
    if (values.shape().rank() > 0) check_shape("values", values, {ids.size(), table.shape()[1]});
    if (update == Update::kDivide) check_dtype("a table that is divided", table, kFloatDTypes);
    if (ids.size() > 0) kernel(context, update, table, ids, values);
  });
}

}  // namespace sparsel::dense

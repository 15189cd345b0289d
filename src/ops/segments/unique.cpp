#include "sparsel/unique.h"

#include "ops/backend.h"
#include "ops/checks.h"
#include "ops/errors.h"

namespace sparsel {

Uniques unique(Context& context, const View& ids, DType position_dtype) {
  return run_operator<unique>(context, [&](auto kernel) {
    check_vector("ids", ids, kIndexDTypes);
    require(ids.size() <= INT32_MAX, "there must be fewer than 2^31 ids, but are ", ids.size());
    check_dtype("the positions", View(nullptr, position_dtype, {0}), kIndexDTypes);
    return kernel(context, ids, position_dtype);
  });
}

}  // namespace sparsel

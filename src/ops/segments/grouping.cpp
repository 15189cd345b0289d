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

}  // namespace sparsel

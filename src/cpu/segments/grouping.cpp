#include "cpu/loops/grouping.h"

#include "cpu/backend.h"

namespace sparsel::cpu {

GroupedIds group_ids(Context& context, const View& ids, int64_t count) {
  CsrArrays sorted =
      sort_by_key(context, ids.size(), {"ids", &ids, count}, {"positions", nullptr, ids.size()});
  return {std::move(sorted.rowptr), std::move(sorted.col)};
}

const Provides<sparsel::group_ids, group_ids> kGroupIds;

}  // namespace sparsel::cpu

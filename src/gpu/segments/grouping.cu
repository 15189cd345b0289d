#include "gpu/backend.h"
#include "gpu/loops/sorting.h"

namespace sparsel::gpu {

GroupedIds group_ids(Call& call, const View& ids, int64_t count) {
  Sorted sorted = sort_ids(call, {call, "ids", ids, count});
  return {find_starts(call, sorted.keys, count), std::move(sorted.order)};
}

const Provides<sparsel::group_ids, group_ids> kGroupIds;

}  // namespace sparsel::gpu

// The reductions of rows that name their segment.
#include "binding.h"

namespace sparsel::pytorch {
namespace {

Array reduce_by_ids(Context& context, const View& ids, const View& table, int64_t count,
                    Reduce reduce) {
  require(ids.shape().rank() == 1, Argument{"segment_ids"}, " must be 1-D, but has shape ",
          ids.shape());
  require(table.shape().rank() == 2, Argument{"table"}, " must be 2-D, but has shape ",
          table.shape());
  return segment_reduce(context, {.index = ids, .grouping = Grouping::kIds, .count = count}, table,
                        reduce);
}

}  // namespace

std::vector<Binding> segment_bindings() {
  return bind(kSegmentKernels, {adapted<segment_reduce, reduce_by_ids>()});
}

}  // namespace sparsel::pytorch

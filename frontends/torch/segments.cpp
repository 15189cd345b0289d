// The reductions of rows that name their segment.
#include "binding.h"
#include "ops/checks.h"

namespace sparsel::pytorch {

template <>
KeptGrouping read(Call& call) {
  return {call.mutable_tensor(), call.mutable_tensor(), call.optional_mutable_tensor(),
          call.mutable_tensor()};
}

namespace {

Array reduce_by_ids(Context& context, const View& ids, const View& table, int64_t count,
                    Reduce reduce) {
  check_rank("segment_ids", ids, 1);
  check_rank("table", table, 2);
  return segment_reduce(context, {.index = ids, .grouping = Grouping::kIds, .count = count}, table,
                        reduce);
}

Array take_rows(Context& context, const View& ids, const View& table) {
  check_rank("ids", ids, 1);
  check_rank("table", table, 2);
  const int64_t width = table.shape()[1];
  Array out = context.allocate(table.dtype(), {ids.size(), width});
  dense::gather(context, {table.data(), table.dtype(), {1, 1, table.shape()[0], width}},
                {ids.data(), ids.dtype(), {1, ids.size()}},
                {out.mutable_data(), out.dtype(), {1, 1, ids.size(), width}});
  return out;
}

Extremes extremes_by_pointers(Context& context, const View& ptr, const View& table, Reduce reduce) {
  return spmm_with_arg(context, {ptr}, table, reduce);
}

/// On every back end, as it takes no kernel.
void allocate(Call& call) {
  const DType dtype = call.tensor().dtype();
  call.give(call.context().allocate(dtype, Shape(call.integers())));
}

}  // namespace

std::vector<Binding> segment_bindings() {
  return bind(kSegmentKernels,
              {adapted<segment_reduce, reduce_by_ids>(),
               adapted<dense::gather, take_rows>("take_rows"),
               adapted<spmm_with_arg, extremes_by_pointers>("extremes_by_pointers"),
               {"allocate", [](const Backend&) { return true; }, allocate}});
}

}  // namespace sparsel::pytorch

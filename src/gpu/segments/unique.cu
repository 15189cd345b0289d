// A stable sort puts each id's first appearance at the head of its run. Counting those heads in the
// order of the input numbers them.
#include "gpu/backend.h"
#include "gpu/indices.h"

namespace sparsel::gpu {

Uniques unique(Call& call, const View& ids, DType position_dtype) {
  Context& context = call.context();
  const int64_t size = ids.size();
  Array sorted = context.allocate(ids.dtype(), {size});
  Array places = context.allocate(ids.dtype(), {size});
  const Indices given(ids);
  const MutableIndices keys_out(sorted);
  const MutableIndices order_out(places);
  for_each(call, size, [=] __device__(int64_t at) {
    keys_out.set(at, given[at]);
    order_out.set(at, at);
  });
  runtime::sort_pairs(context, sorted, places, 8 * size_of(ids.dtype()));

  const Indices keys(sorted);
  const Indices order(places);
  Array totals = allocate<int64_t>(context, size + 1);
  auto* firsts_before = totals.mutable_data<int64_t>();
  for_each(call, size + 1, [=] __device__(int64_t at) {
    if (at == size) {
      firsts_before[0] = 0;
    } else {
      firsts_before[order[at] + 1] = at == 0 || keys[at] != keys[at - 1] ? 1 : 0;
    }
  });
  runtime::inclusive_sum(context, totals);

  Uniques out{context.allocate(ids.dtype(), {call.read_last(totals)}),
              context.allocate(position_dtype, {size})};
  const MutableIndices values(out.values);
  const MutableIndices positions(out.positions);
  for_each(call, size, [=] __device__(int64_t at) {
    const int64_t id = keys[at];
    const int64_t head = partition_point(0, at, [&](int64_t other) { return keys[other] != id; });
    const int64_t position = firsts_before[order[head]];
    positions.set(order[at], position);
    if (head == at) values.set(position, id);
  });
  return out;
}

const Provides<sparsel::unique, unique> kUnique;

}  // namespace sparsel::gpu

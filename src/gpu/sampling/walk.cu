// Each thread takes one walk. Step s of walk w is draw w of random.fork(s), as on the CPU.
#include "gpu/backend.h"
#include "gpu/indices.h"
#include "ops/random.h"

namespace sparsel::gpu {

Array random_walk(Call& call, const Csr& graph, const View& start, int64_t length, uint64_t key) {
  const Check span_check = call.check("rowptr");
  const Check start_check = call.check("start");
  const Check order_check = call.check("rowptr");
  const Check row_check =
      call.check("rowptr must stay within the {} entries, but node {} has {} to {}");
  const Check id_check = call.check("col");
  Array out = call.context().allocate(DType::kInt64, {start.size(), length + 1});
  const Pointers pointers(graph);
  const auto* rowptr = graph.rowptr.data<int64_t>();
  const auto* col = graph.col.data<int64_t>();
  const auto* starts = start.data<int64_t>();
  auto* paths = out.mutable_data<int64_t>();
  const int64_t walks = start.size();
  const Random random(key);
  for_each(call, walks + 1, [=] __device__(int64_t walk) {
    if (walk == walks) {
      // A slice of a larger matrix's pointers will do.
      const int64_t last = rowptr[pointers.rows];
      if (rowptr[0] < 0 || last < 0 || last > pointers.entries) pointers.verify(span_check, 0);
      return;
    }
    int64_t* path = paths + walk * (length + 1);
    int64_t node = path[0] = starts[walk];
    const bool moves = accept_id(start_check, walk, node, pointers.rows);
    for (int64_t step = 0; step < length; path[++step] = node) {
      if (!moves) continue;
      const int64_t begin = rowptr[node];
      const int64_t end = rowptr[node + 1];
      if (begin > end) {
        report(order_check, {Fault::kDecrease, node + 1, end, begin});
      } else if (begin < 0 || end > pointers.entries) {
        refuse(row_check, node, pointers.entries, node, begin, end);
      } else if (begin < end) {
        const int64_t edge = begin + random.fork(step).below(walk, end - begin);
        if (accept_id(id_check, edge, col[edge], pointers.rows)) node = col[edge];
      }
    }
  });
  return out;
}

const Provides<sparsel::random_walk, random_walk> kRandomWalk;

}  // namespace sparsel::gpu

#include "cpu/backend.h"
#include "cpu/dense/layer_kernels.h"
#include "cpu/indices.h"
#include "cpu/sampling/row_chunks.h"

namespace sparsel::cpu {

Array softmax_rows(Context& context, const View& given_ptr, const View& given_order,
                   const View& table) {
  const int64_t width = table.shape()[1];
  const Array ptr = snapshot(context, given_ptr);
  check_pointers(context, "ptr", ptr, given_order.size());
  const Array order = checked_ids(context, "order", given_order, given_order.size());
  Array out = context.allocate(table.dtype(), table.shape());
  if (out.size() == 0) return out;
  const RowChunks chunks(context, ids_of(ptr), std::max<int64_t>(2 * kGrain / width, 1));
  const auto kernel = kernels().dense(table.dtype()).softmax;
  parallel_tasks(context, chunks.count(), [&](int64_t chunk, int) {
    const int64_t staged_rows = std::max<int64_t>(kStagedScores / width, 1);
    std::vector<float> work((staged_rows + 3) * width + kPaddingBytes);
    kernel({ptr.data<int64_t>() + chunks.begin(chunk), chunks.end(chunk) - chunks.begin(chunk),
            order.data<int32_t>(), order.size(), width, staged_rows, table.data<float>(),
            out.mutable_data<float>(), work.data()});
  });
  return out;
}

const Provides<sparsel::softmax_rows, softmax_rows> kSoftmaxRows;

}  // namespace sparsel::cpu

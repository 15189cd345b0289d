#include "cpu/backend.h"
#include "cpu/parallel.h"
#include "cpu/tables/pooling.h"
#include "ops/tables/row_formats.h"

namespace sparsel::cpu {

Array quantize_rows(Context& context, const View& rows, int64_t bits, bool header_last) {
  const int64_t width = rows.shape()[1];
  const int64_t code_bytes = packed_bytes(width, bits);
  const int64_t stride = code_bytes + kRowHeaderBytes;
  Array out = context.allocate(DType::kUInt8, {rows.shape()[0], stride});
  parallel_ranges(context, rows.shape()[0], RowWalk::grain(width), [&](int64_t begin, int64_t end) {
    uint8_t* first = out.mutable_data<uint8_t>() + begin * stride;
    const Table part{rows.data<char>() + begin * width * size_of(rows.dtype()), end - begin, width};
    embedding_kernels().quantize(part, rows.dtype(), static_cast<int>(bits),
                                 first + (header_last ? 0 : kRowHeaderBytes),
                                 first + (header_last ? code_bytes : 0), stride);
  });
  return out;
}

const Provides<sparsel::quantize_rows, quantize_rows> kQuantizeRows;

}  // namespace sparsel::cpu

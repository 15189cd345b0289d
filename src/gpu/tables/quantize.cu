// Row-wise quantization, to the same bytes as the CPU's.
#include <cmath>

#include "gpu/backend.h"
#include "gpu/bits.h"
#include "gpu/tables/rows.h"
#include "gpu/threads.h"

namespace sparsel::gpu {
namespace {

struct Quantization {
  const void* rows;
  DType dtype;
  int64_t count;
  int64_t width;
  int bits;
  uint8_t* codes;  // Of the first row, as is `header`.
  uint8_t* header;
  int64_t stride;
};

/// Each group takes a row, and reads it twice.
SPARSEL_KERNEL(kBlockThreads)
void quantize(Quantization job, int lane_bits) {
  const int lanes = 1 << lane_bits;
  const int lane = threadIdx.x & (lanes - 1);
  const int64_t row = thread_index() >> lane_bits;
  const int64_t width = row < job.count ? job.width : 0;
  const auto left_from = [&](int64_t column) {
    return static_cast<int>(width - column < kQuad ? width - column : kQuad);
  };
  const auto load = [&](int64_t column) {
    return load_quad(job.rows, job.dtype, row * width + column, left_from(column));
  };
  float low = INFINITY;  // fminf and fmaxf pass over NaN.
  float high = -INFINITY;
  for (int64_t column = lane * kQuad; column < width; column += lanes * kQuad) {
    const Quad quad = load(column);
    SPARSEL_UNROLL
    for (int i = 0; i < kQuad; ++i) {
      if (column + i >= width) continue;
      low = fminf(low, quad.elements[i]);
      high = fmaxf(high, quad.elements[i]);
    }
  }
  low = across_lanes(low, lanes, [](float a, float b) { return fminf(a, b); });
  high = across_lanes(high, lanes, [](float a, float b) { return fmaxf(a, b); });
  if (row >= job.count) return;

  const auto top = static_cast<float>((1 << job.bits) - 1);
  const Float16 bias = narrow<Float16>(low);
  Float16 scale = narrow<Float16>((high - widen(bias)) / top);
  if (widen(scale) == 0) scale = narrow<Float16>(1);
  const auto put = [&](uint8_t* to, uint32_t word, int64_t bytes) {
    for (int i = 0; i < bytes; ++i) to[row * job.stride + i] = static_cast<uint8_t>(word >> 8 * i);
  };
  if (lane == 0) put(job.header, scale.bits | uint32_t{bias.bits} << 16, kRowHeaderBytes);

  const float inverse = 1 / widen(scale);
  for (int64_t column = lane * kQuad; column < width; column += lanes * kQuad) {
    const Quad quad = load(column);
    uint32_t codes = 0;
    SPARSEL_UNROLL
    for (int i = 0; i < kQuad; ++i) {
      if (column + i >= width) continue;
      const float level = fminf(fmaxf((quad.elements[i] - widen(bias)) * inverse, 0), top);
      codes |= static_cast<uint32_t>(rintf(level)) << i * job.bits;
    }
    put(job.codes + column * job.bits / 8, codes, packed_bytes(left_from(column), job.bits));
  }
}

}  // namespace

Array quantize_rows(Call& call, const View& rows, int64_t bits, bool header_last) {
  const int64_t count = rows.shape()[0];
  const int64_t width = rows.shape()[1];
  const int64_t code_bytes = packed_bytes(width, bits);
  const int64_t stride = code_bytes + kRowHeaderBytes;
  Array out = call.context().allocate(DType::kUInt8, {count, stride});
  if (count == 0) return out;
  auto* first = out.mutable_data<uint8_t>();
  const Quantization job{.rows = rows.data(),
                         .dtype = rows.dtype(),
                         .count = count,
                         .width = width,
                         .bits = static_cast<int>(bits),
                         .codes = first + (header_last ? 0 : kRowHeaderBytes),
                         .header = first + (header_last ? code_bytes : 0),
                         .stride = stride};
  const int lane_bits = std::min(bits_below(ceil_div(width, kQuad)), kGroupBits);
  launch<quantize>(call.stream(), grid_for(count << lane_bits), job, lane_bits);
  return out;
}

const Provides<sparsel::quantize_rows, quantize_rows> kQuantizeRows;

}  // namespace sparsel::gpu

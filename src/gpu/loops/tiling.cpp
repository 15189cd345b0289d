#include "gpu/loops/tiling.h"

#include "gpu/bits.h"
#include "ops/shapes.h"

namespace sparsel::gpu {

Tiling choose_tiling(int64_t steps, int64_t row_lanes) {
  constexpr int kMostLaneBits = 5;
  const int lane_bits = std::min(bits_below(row_lanes), kMostLaneBits);

  // Long shares spread a block's fixed costs, but there must be enough threads to fill a card.
  // Each thread stages at least one step, and shared memory holds eight for each.
  constexpr int kFullCardBits = 18;
  const int filling = bits_below(steps) + bits_below(row_lanes) - kFullCardBits;
  const int share_bits = std::clamp(filling, std::max(lane_bits, 3), std::min(lane_bits + 3, 7));

  const int block_bits = bits_below(kGatherThreads) - lane_bits + share_bits;
  return {lane_bits, share_bits, block_bits, ceil_div(steps, int64_t{1} << block_bits)};
}

}  // namespace sparsel::gpu

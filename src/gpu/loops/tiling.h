// How the gather-and-reduce loop cuts up its work.
#pragma once

#include <cstdint>

namespace sparsel::gpu {

inline constexpr int kGatherThreads = 128;

struct Tiling {
  int lane_bits;   // A group has 1 << lane_bits lanes,
  int share_bits;  // and takes 1 << share_bits steps.
  int block_bits;  // A block takes 1 << block_bits steps.
  int64_t blocks;
};

/// For a path of `steps` steps, and rows that would fill `row_lanes` lanes. Nothing else counts, so
/// every card adds in the same order.
Tiling choose_tiling(int64_t steps, int64_t row_lanes);

}  // namespace sparsel::gpu

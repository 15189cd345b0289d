// Running sums of any type along many rows, read and written through functions.
//
// A block takes one stretch of a row, tile by tile. If a row has several stretches, an earlier
// launch finds their totals. The order of additions depends on the row's length alone, so floats
// repeat, which those of the vendors' scans do not. A short row takes a single launch.
#pragma once

#include "gpu/elements.h"
#include "gpu/threads.h"

namespace sparsel::gpu {

template <class Scalar>
struct Plus {
  using T = Scalar;

  static SPARSEL_DEVICE T join(T left, T right) { return add(left, right); }
};

/// For numbers that are not negative. A sum that overflows is INT64_MAX.
struct SaturatingPlus {
  using T = int64_t;

  static SPARSEL_DEVICE T join(T left, T right) {
    return left > INT64_MAX - right ? INT64_MAX : left + right;
  }
};

inline constexpr int kScanItems = 4;  // Of a thread.
inline constexpr int kScanTile = kScanItems * kBlockThreads;

/// Turns a tile's items into their running sums after `carry`, and returns the last of those.
template <class Sum, class T>
SPARSEL_DEVICE T scan_tile(T (&items)[kScanItems], T carry) {
  constexpr int kGroups = kBlockThreads / kGroupLanes;
  __shared__ T group_totals[kGroups];
  const int lane = threadIdx.x % kGroupLanes;
  const int group = threadIdx.x / kGroupLanes;
  SPARSEL_UNROLL
  for (int i = 1; i < kScanItems; ++i) items[i] = Sum::join(items[i - 1], items[i]);
  T through_lane = items[kScanItems - 1];
  for (int distance = 1; distance < kGroupLanes; distance *= 2) {
    const T earlier = device::shuffle_up(through_lane, distance, kGroupLanes);
    if (lane >= distance) through_lane = Sum::join(earlier, through_lane);
  }
  const T before_lane = device::shuffle_up(through_lane, 1, kGroupLanes);
  if (lane == kGroupLanes - 1) group_totals[group] = through_lane;
  device::sync_block();

  T before = carry;
  for (int other = 0; other < kGroups; ++other) {
    if (other == group) before = carry;
    carry = Sum::join(carry, group_totals[other]);
  }
  device::sync_block();
  if (lane > 0) before = Sum::join(before, before_lane);
  SPARSEL_UNROLL
  for (int i = 0; i < kScanItems; ++i) items[i] = Sum::join(before, items[i]);
  return carry;
}

struct Stretches {
  explicit Stretches(int64_t row_width) : width(row_width) {
    constexpr int64_t kFewTiles = 4;
    const int64_t tiles = ceil_div(width, kScanTile);
    // The totals of a row's stretches must fit one tile.
    length = (tiles <= kFewTiles ? tiles : ceil_div(tiles, kScanTile)) * kScanTile;
    count = static_cast<uint32_t>(ceil_div(width, length));
  }

  int64_t width;
  int64_t length;
  uint32_t count;
};

template <class Sum, class Read, class Write>
SPARSEL_KERNEL(kBlockThreads, 4)
void scan_stretches(Stretches stretches, typename Sum::T* totals, bool is_final, Read read,
                    Write write) {
  using T = typename Sum::T;
  const int64_t row = blockIdx.x / stretches.count;
  const int stretch = blockIdx.x % stretches.count;
  const int mine = threadIdx.x * kScanItems;
  T items[kScanItems];
  T carry = 0;
  if (is_final && stretch > 0) {
    const T* earlier = totals + (blockIdx.x - stretch);
    SPARSEL_UNROLL
    for (int i = 0; i < kScanItems; ++i) items[i] = mine + i < stretch ? earlier[mine + i] : 0;
    carry = scan_tile<Sum>(items, carry);
  }
  const int64_t end = std::min((stretch + 1) * stretches.length, stretches.width);
  for (int64_t tile = stretch * stretches.length; tile < end; tile += kScanTile) {
    const int64_t first = tile + mine;
    SPARSEL_UNROLL
    for (int i = 0; i < kScanItems; ++i) items[i] = first + i < end ? read(row, first + i) : 0;
    carry = scan_tile<Sum>(items, carry);
    SPARSEL_UNROLL
    for (int i = 0; i < kScanItems; ++i) {
      if (is_final && first + i < end) write(row, first + i, items[i]);
    }
  }
  if (!is_final && threadIdx.x == 0) totals[blockIdx.x] = carry;
}

/// Queues write(row, at, read(row, 0) + ... + read(row, at)). An element may be read twice.
template <class Sum, class Read, class Write>
void scan(Call& call, int64_t rows, int64_t width, const Read& read, const Write& write) {
  using T = typename Sum::T;
  if (rows == 0 || width == 0) return;
  const Stretches stretches(width);
  const Grid grid = grid_for(rows * stretches.count * kBlockThreads);
  const auto run = [&](T* totals, bool is_final) {
    launch<scan_stretches<Sum, Read, Write>>(call.stream(), grid, stretches, totals, is_final, read,
                                             write);
  };
  if (stretches.count == 1) return run(nullptr, true);
  Scratch<T> totals(call.context(), rows * stretches.count);
  run(totals.data(), false);
  run(totals.data(), true);
}

}  // namespace sparsel::gpu

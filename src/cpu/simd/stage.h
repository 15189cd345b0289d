// Copies a batch's ids and weights to the stack, checked and in one form. The loops that follow are
// then the same for every index type, with and without weights, in either order of the weights.
#pragma once

#include "cpu/kernels.h"
#include "cpu/simd/elements.h"
#include "cpu/simd/scans.h"

namespace sparsel::cpu::SPARSEL_ISA {

/// How many entries ahead rows are prefetched. It reaches across the ends of rows.
inline constexpr int kLookahead = 16;

/// A table that stays in a core's own cache gains nothing from prefetching.
template <class T>
SPARSEL_INLINE bool exceeds_cache(const Table& table) {
  return table.rows * table.width > (int64_t{256} << 10) / int64_t{sizeof(T)};
}

struct StagedIds {
  /// Returns whether all `count` ids are in [0, bound).
  bool fill(RawIndices source, int64_t first, int count, int64_t bound) {
    for (int extra = 0; extra < kLookahead; ++extra) ids[count + extra] = 0;
    if (source.data == nullptr) {
      for (int at = 0; at < count; ++at) ids[at] = first + at;
      return true;
    }
    return visit_indices(source, [&](const auto* __restrict given) {
      uint64_t faults = 0;
      for (int at = 0; at < count; ++at) {
        ids[at] = given[first + at];
        faults |= disorder(ids[at], bound - 1);
      }
      return !has_sign(faults);
    });
  }

  alignas(kCacheLine) int64_t ids[kBlock + kLookahead];
};

template <class T>
struct Stage {
  using Weight = Accumulator<T>;

  /// Returns false if an id or a weight's position is out of range.
  __attribute__((noinline)) bool fill(const Gather& gather, int64_t first, int count) {
    const auto* given = static_cast<const T*>(gather.weights);
    weights = buffer;
    if (given == nullptr) {
      for (int at = 0; at < count; ++at) buffer[at] = 1;
    } else if (gather.weight_order.data != nullptr) {
      if (!rows.fill(gather.weight_order, first, count, gather.entries)) return false;
      for (int at = 0; at < count; ++at) buffer[at] = load<1>(given + rows.ids[at]);
    } else if constexpr (std::is_same_v<T, Weight>) {
      weights = given + first;
    } else {
      constexpr int kLanes = kVectorBytes / sizeof(Weight);
      int at = 0;
      for (; at + kLanes <= count; at += kLanes) {
        store_raw(buffer + at, load<kLanes>(given + first + at));
      }
      for (; at < count; ++at) buffer[at] = load<1>(given + first + at);
    }
    return rows.fill(gather.ids, first, count, gather.table.rows);
  }

  StagedIds rows;
  const Weight* weights;
  alignas(kCacheLine) Weight buffer[kBlock];
};

}  // namespace sparsel::cpu::SPARSEL_ISA

// Loops over indices, written without branches so that the compiler vectorises them.
#pragma once

#include "cpu/kernels.h"
#include "cpu/simd/vector.h"

namespace sparsel::cpu::SPARSEL_ISA {

template <class Visitor>
SPARSEL_INLINE auto visit_indices(RawIndices indices, Visitor visitor) {
  return indices.wide ? visitor(static_cast<const int64_t*>(indices.data))
                      : visitor(static_cast<const int32_t*>(indices.data));
}

/// Has its sign bit set unless 0 <= low <= high.
SPARSEL_INLINE uint64_t disorder(int64_t low, int64_t high) {
  return static_cast<uint64_t>(low) | static_cast<uint64_t>(high) |
         (static_cast<uint64_t>(high) - static_cast<uint64_t>(low));
}

SPARSEL_INLINE bool has_sign(uint64_t bits) { return static_cast<int64_t>(bits) < 0; }

inline bool ids_are_valid(RawIndices indices, int64_t begin, int64_t end, int64_t bound) {
  return visit_indices(indices, [&](const auto* ids) {
    uint64_t faults = 0;
    for (int64_t at = begin; at < end; ++at) faults |= disorder(ids[at], bound - 1);
    return !has_sign(faults);
  });
}

inline IdRange id_range(const int64_t* ids, int64_t begin, int64_t end) {
  constexpr int kChains = 16;  // A 64-bit minimum is a compare and a blend, too slow for one chain.
  int64_t low[kChains];
  int64_t high[kChains];
  for (int chain = 0; chain < kChains; ++chain) low[chain] = high[chain] = ids[begin];
  const auto include = [&](int chain, int64_t id) {
    low[chain] = id < low[chain] ? id : low[chain];
    high[chain] = id > high[chain] ? id : high[chain];
  };
  for (; begin + kChains <= end; begin += kChains) {
    _Pragma("GCC unroll 1") for (int chain = 0; chain < kChains; ++chain)
        include(chain, ids[begin + chain]);
  }
  for (; begin < end; ++begin) include(0, ids[begin]);
  for (int chain = 1; chain < kChains; ++chain) {
    include(0, low[chain]);
    include(0, high[chain]);
  }
  return {low[0], high[0]};
}

inline OrderFaults order_faults(const int64_t* row, const int64_t* col, int64_t begin,
                                int64_t end) {
  int64_t descends = 0;
  int64_t repeats = 0;
  for (int64_t at = begin; at < end; ++at) {
    const int64_t same_row = row[at] == row[at + 1] ? -1 : 0;
    descends |= (row[at] > row[at + 1] ? -1 : 0) | (col[at] > col[at + 1] ? same_row : 0);
    repeats |= col[at] == col[at + 1] ? same_row : 0;
  }
  return {descends != 0, repeats != 0};
}

inline int64_t or_of_steps(RawIndices pointers, int64_t begin, int64_t end) {
  return visit_indices(pointers, [&](const auto* ptr) {
    uint64_t steps = 0;
    uint64_t all = 0;
    for (int64_t at = begin; at < end; ++at) {
      steps |= static_cast<uint64_t>(ptr[at + 1]) - static_cast<uint64_t>(ptr[at]);
      all |= static_cast<uint64_t>(ptr[at + 1]);
    }
    return has_sign(all) ? -1 : static_cast<int64_t>(steps);
  });
}

inline void expand_rows(RawIndices pointers, int64_t row, int64_t begin, int64_t end,
                        int64_t* rows) {
  constexpr int kLanes = kVectorBytes / sizeof(int64_t);
  constexpr int kStride = 16;
  visit_indices(pointers, [=](const auto* ptr) mutable {
    int64_t at = begin;
    // Writing a full stride for every row, and letting the next row overwrite the excess, spares
    // short rows a mispredicted loop exit.
    for (; at < end && ptr[row + 1] + int64_t{kStride} <= end; at = ptr[++row]) {
      const int64_t last = ptr[row + 1];
      do {
        SPARSEL_UNROLL
        for (int lane = 0; lane < kStride; lane += kLanes) {
          store_raw(rows + (at - begin) + lane, broadcast<kLanes>(row));
        }
        at += kStride;
      } while (at < last);
    }
    for (; at < end; ++row) {
      for (const int64_t last = ptr[row + 1] < end ? ptr[row + 1] : end; at < last; ++at) {
        rows[at - begin] = row;
      }
    }
  });
}

inline bool mark_run_ends(const int64_t* ids, int64_t begin, int64_t end, int64_t limit,
                          int64_t* run_ends) {
  constexpr int kStride = 16;
  for (; begin + kStride < end; begin += kStride) {
    uint64_t faults = disorder(ids[begin + kStride], limit);
    _Pragma("GCC unroll 1") for (int step = 0; step < kStride; ++step) {
      faults |= disorder(ids[begin + step], ids[begin + step + 1]);
    }
    if (has_sign(faults)) return false;
    if (ids[begin] == ids[begin + kStride]) continue;
    SPARSEL_UNROLL
    for (int step = 0; step < kStride; ++step) run_ends[ids[begin + step]] = begin + step + 1;
  }
  for (; begin < end; ++begin) {
    const int64_t next = begin + 1 < end ? ids[begin + 1] : limit;
    if (has_sign(disorder(ids[begin], next) | disorder(next, limit))) return false;
    run_ends[ids[begin]] = begin + 1;
  }
  return true;
}

}  // namespace sparsel::cpu::SPARSEL_ISA

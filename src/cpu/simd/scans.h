// Loops over indices, written without branches so that the compiler vectorises them.
#pragma once

#include "cpu/simd/vector.h"
#include "cpu/simd_kernels.h"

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

inline constexpr int kIdLanes = kVectorBytes / sizeof(int64_t);

inline bool copy_ids(const int32_t* __restrict ids, int64_t count, int64_t bound,
                     int32_t* __restrict out) {
  uint32_t highest = 0;
  for (int64_t at = 0; at < count; ++at) {
    const auto id = static_cast<uint32_t>(out[at] = ids[at]);
    highest = id > highest ? id : highest;
  }
  return count == 0 || (highest < bound && highest <= INT32_MAX);
}

inline IdRange id_range(const int64_t* ids, int64_t begin, int64_t end) {
  using V = Vector<int64_t, kIdLanes>;
  constexpr int kChains = 4;  // A 64-bit minimum is a compare and a blend, too slow for one chain.
  const auto widen = [](auto& low, auto& high, auto other_low, auto other_high) {
    low = other_low < low ? other_low : low;
    high = other_high > high ? other_high : high;
  };
  V low[kChains];
  V high[kChains];
  SPARSEL_UNROLL
  for (int i = 0; i < kChains; ++i) low[i] = high[i] = broadcast<kIdLanes>(ids[begin]);
  for (; begin + int64_t{kChains} * kIdLanes <= end; begin += int64_t{kChains} * kIdLanes) {
    SPARSEL_UNROLL
    for (int i = 0; i < kChains; ++i) {
      const V next = load_raw<V>(ids + begin + int64_t{i} * kIdLanes);
      widen(low[i], high[i], next, next);
    }
  }
  SPARSEL_UNROLL
  for (int i = 1; i < kChains; ++i) widen(low[0], high[0], low[i], high[i]);
  const V lows = low[0];
  const V highs = high[0];
  IdRange range{lows[0], highs[0]};
  for (int lane = 1; lane < kIdLanes; ++lane) widen(range.min, range.max, lows[lane], highs[lane]);
  for (; begin < end; ++begin) widen(range.min, range.max, ids[begin], ids[begin]);
  return range;
}

inline OrderFaults order_faults(const int64_t* row, const int64_t* col, int64_t begin,
                                int64_t end) {
  using V = Vector<int64_t, kIdLanes>;
  const auto compare = [&]<class Ids>(Ids& descends, Ids& repeats, int64_t at) {
    const auto row_here = load_raw<Ids>(row + at);
    const auto row_next = load_raw<Ids>(row + at + 1);
    const auto col_here = load_raw<Ids>(col + at);
    const auto col_next = load_raw<Ids>(col + at + 1);
    descends |= (row_here > row_next) | ((row_here == row_next) & (col_here > col_next));
    repeats |= (row_here == row_next) & (col_here == col_next);
  };
  V descending_lanes{};
  V repeating_lanes{};
  for (; begin + kIdLanes <= end; begin += kIdLanes)
    compare(descending_lanes, repeating_lanes, begin);
  auto descends = sum_lanes<int64_t, kIdLanes>(descending_lanes);
  auto repeats = sum_lanes<int64_t, kIdLanes>(repeating_lanes);
  for (; begin < end; ++begin) compare(descends, repeats, begin);
  return {descends != 0, repeats != 0};
}

inline int64_t or_of_steps(RawIndices pointers, int64_t begin, int64_t end) {
  return visit_indices(pointers, [&]<class T>(const T* ptr) -> int64_t {
    using Bits = std::make_unsigned_t<T>;
    Bits steps = 0;
    Bits all = 0;
    for (int64_t at = begin; at < end; ++at) {
      steps |= static_cast<Bits>(ptr[at + 1]) - static_cast<Bits>(ptr[at]);
      all |= static_cast<Bits>(ptr[at + 1]);
    }
    return static_cast<T>(all) < 0 ? -1 : static_cast<T>(steps);
  });
}

inline bool stage_bounds(RawIndices pointers, int64_t first, int count, int32_t* bounds) {
  auto* __restrict words = reinterpret_cast<uint32_t*>(bounds);
  visit_indices(pointers, [=](const auto* __restrict ptr) {
    const auto base = static_cast<uint32_t>(ptr[first]);
    for (int at = 0; at <= count; ++at) words[at] = static_cast<uint32_t>(ptr[first + at]) - base;
  });
  uint32_t signs = 0;
  for (int at = 0; at < count; ++at) signs |= words[at + 1] | (words[at + 1] - words[at]);
  return words[0] == 0 && signs >> 31 == 0;
}

inline void expand_rows(RawIndices pointers, int64_t row, int64_t last_row, int64_t begin,
                        int64_t end, int64_t* rows) {
  constexpr int kStride = 16;
  visit_indices(pointers, [=](const auto* ptr) mutable {
    int64_t at = begin;
    // Writing a full stride for every row, and letting the next row overwrite the excess, spares
    // short rows a mispredicted loop exit.
    for (; row < last_row; ++row) {
      const int64_t last = ptr[row + 1];
      if (last < at || last > end - kStride) break;
      do {
        SPARSEL_UNROLL
        for (int lane = 0; lane < kStride; lane += kIdLanes) {
          store_raw(rows + (at - begin) + lane, broadcast<kIdLanes>(row));
        }
        at += kStride;
      } while (at < last);
      at = last;
    }
    for (; at < end; ++row) {
      const int64_t next = row < last_row ? ptr[row + 1] : end;
      for (const int64_t last = next < end ? next : end; at < last; ++at) rows[at - begin] = row;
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
    for (int step = 0; step < kStride; ++step) {
      const auto id = static_cast<uint64_t>(ids[begin + step]);  // It may differ by now.
      if (id > static_cast<uint64_t>(limit)) return false;
      run_ends[id] = begin + step + 1;
    }
  }
  for (; begin < end; ++begin) {
    const int64_t id = ids[begin];
    const int64_t next = begin + 1 < end ? ids[begin + 1] : limit;
    if (has_sign(disorder(id, next) | disorder(next, limit))) return false;
    run_ends[id] = begin + 1;
  }
  return true;
}

}  // namespace sparsel::cpu::SPARSEL_ISA

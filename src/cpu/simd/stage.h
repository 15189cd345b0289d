// Presents a batch's ids as int64 and its weights as accumulators, converting them on the stack
// where they come in another form. The loops that follow are then the same for every index type,
// with and without weights, and for any order of the weights.
#pragma once

#include "cpu/simd/elements.h"
#include "cpu/simd/scans.h"
#include "cpu/simd_kernels.h"

namespace sparsel::cpu::SPARSEL_ISA {

inline constexpr int kMaxLookahead = 24;

/// How many entries ahead rows are prefetched, across the ends of rows and batches: about 3 KB,
/// which hides the latency of memory and does not crowd the first-level cache.
template <class T>
SPARSEL_INLINE int64_t lookahead(int64_t width) {
  const int64_t rows = int64_t{3072 / sizeof(T)} / (width > 0 ? width : 1);
  return rows < 8 ? 8 : (rows > kMaxLookahead ? kMaxLookahead : rows);
}

SPARSEL_INLINE bool is_row(int64_t id, int64_t rows) {
  return static_cast<uint64_t>(id) < static_cast<uint64_t>(rows);
}

/// Where a row would start. An integer, because the id has not been checked yet.
template <class T>
SPARSEL_INLINE uintptr_t address_of_row(const T* table, int64_t id, int64_t width) {
  return reinterpret_cast<uintptr_t>(table) + static_cast<uint64_t>(id) * width * sizeof(T);
}

template <class T>
SPARSEL_INLINE void prefetch_whole_row(const T* table, int64_t row, int64_t width, int64_t stride) {
  const uintptr_t first = address_of_row(table, row, stride);
  const uintptr_t bytes = first % kCacheLine + width * sizeof(T);
  for (uintptr_t at = 0; at < bytes; at += kCacheLine) prefetch<1>(first - first % kCacheLine + at);
}

class IdStage {
 public:
  /// `count` ids from `first`, unchecked, followed by kMaxLookahead more that can be read.
  __attribute__((noinline)) const int64_t* view(RawIndices source, int64_t first, int count,
                                                int64_t total) {
    const int wanted = count + kMaxLookahead;
    const int present = total - first < wanted ? static_cast<int>(total - first) : wanted;
    if (source.data == nullptr) {
      for (int at = 0; at < present; ++at) ids_[at] = first + at;
    } else if (source.wide && present == wanted) {
      return static_cast<const int64_t*>(source.data) + first;
    } else {
      visit_indices(source, [&](const auto* __restrict given) {
        for (int at = 0; at < present; ++at) ids_[at] = given[first + at];
      });
    }
    for (int at = present; at < wanted; ++at) ids_[at] = 0;
    return ids_;
  }

 private:
  alignas(kCacheLine) int64_t ids_[kBlock + kMaxLookahead];
};

template <class T>
class WeightStage {
 public:
  using Weight = Accumulator<T>;

  /// Null if a weight's position is out of range.
  __attribute__((noinline)) const Weight* view(const Gather& gather, int64_t first, int count) {
    const auto* given = static_cast<const T*>(gather.weights);
    if (given == nullptr) {
      for (int at = 0; at < count; ++at) weights_[at] = 1;
    } else if (gather.wide_weights) {
      return static_cast<const Weight*>(gather.weights) + first;
    } else if (gather.weight_order.data != nullptr) {
      return visit_indices(gather.weight_order, [&](const auto* order) -> const Weight* {
        const int64_t entries = gather.entries;
        for (int at = 0; at < count; ++at) {
          const int64_t position = order[first + at];
          if (!is_row(position, entries)) return nullptr;
          weights_[at] = load<1>(given + position);
        }
        return weights_;
      });
    } else if constexpr (std::is_same_v<T, Weight>) {
      return given + first;
    } else {
      constexpr int kLanes = kVectorBytes / sizeof(Weight);
      int at = 0;
      for (; at + kLanes <= count; at += kLanes) {
        store_raw(weights_ + at, load<kLanes>(given + first + at));
      }
      for (; at < count; ++at) weights_[at] = load<1>(given + first + at);
    }
    return weights_;
  }

 private:
  alignas(kCacheLine) Weight weights_[kBlock];
};

}  // namespace sparsel::cpu::SPARSEL_ISA

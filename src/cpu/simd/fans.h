// Arithmetic on the kFan points of a leaf, or the kFan boxes of a node.
#pragma once

#include "cpu/neighbors/simd_kernels.h"
#include "cpu/simd/elements.h"
#include "cpu/simd/tiling.h"

namespace sparsel::cpu::SPARSEL_ISA {

template <class Scalar>
struct Fan {
  static constexpr int kLanes = kFullLanes<Scalar>;
  static constexpr int kCount = kFan / kLanes;
  using V = Vector<Scalar, kLanes>;

  SPARSEL_INLINE static V part(const Scalar* numbers, int at) {
    return load_raw<V>(numbers + at * kLanes);
  }

  /// The one formula for points and boxes, so that no point rounds to nearer than its box.
  SPARSEL_INLINE void add_square(int at, V difference) { parts[at] += difference * difference; }

  SPARSEL_INLINE void write(Scalar* out) const {
    SPARSEL_UNROLL
    for (int at = 0; at < kCount; ++at) store_raw(out + at * kLanes, parts[at]);
  }

  V parts[kCount]{};
};

/// out[q] = the squared distances from queries[q] to the points of a leaf.
template <int Count, class Scalar>
SPARSEL_INLINE void measure_leaf(const TreeView<Scalar>& tree, int64_t leaf,
                                 const Scalar* const* queries, Scalar (*out)[kFan]) {
  using F = Fan<Scalar>;
  const int64_t dims = tree.dims;
  const Scalar* points = tree.points + leaf * dims * kFan;
  F sums[Count];
  for (int64_t dim = 0; dim < dims; ++dim, points += kFan) {
    SPARSEL_UNROLL
    for (int query = 0; query < Count; ++query) {
      SPARSEL_UNROLL
      for (int at = 0; at < F::kCount; ++at) {
        sums[query].add_square(at, F::part(points, at) - queries[query][dim]);
      }
    }
  }
  SPARSEL_UNROLL
  for (int query = 0; query < Count; ++query) sums[query].write(out[query]);
}

/// The same for the boxes of a node, which is numbered across all levels.
template <class Scalar>
SPARSEL_INLINE void measure_node(const TreeView<Scalar>& tree, int64_t node, const Scalar* query,
                                 Scalar* out) {
  using F = Fan<Scalar>;
  const int64_t dims = tree.dims;
  const Scalar* box = tree.boxes + node * dims * 2 * kFan;
  F sums;
  for (int64_t dim = 0; dim < dims; ++dim, box += 2 * kFan) {
    SPARSEL_UNROLL
    for (int at = 0; at < F::kCount; ++at) {
      const typename F::V below = F::part(box, at) - query[dim];
      const typename F::V above = query[dim] - F::part(box + kFan, at);
      const typename F::V gap = below > above ? below : above;
      sums.add_square(at, gap > 0 ? gap : typename F::V{});
    }
  }
  sums.write(out);
}

/// Bit i tells whether left[i] < right[i * Stride].
template <int Stride, class Scalar>
SPARSEL_INLINE uint32_t where_less(const Scalar* left, const Scalar* right) {
  uint32_t bits = 0;
#if defined(__AVX2__)
  if constexpr (std::is_same_v<Scalar, float>) {
    SPARSEL_UNROLL
    for (int at = 0; at < kFan; at += 8) {
      const __m256 others = Stride == 0 ? _mm256_set1_ps(*right) : _mm256_loadu_ps(right + at);
      bits |= _mm256_movemask_ps(_mm256_cmp_ps(_mm256_loadu_ps(left + at), others, _CMP_LT_OQ))
              << at;
    }
    return bits;
  }
#endif
  SPARSEL_UNROLL
  for (int at = 0; at < kFan; ++at) bits |= uint32_t{left[at] < right[at * Stride]} << at;
  return bits;
}

/// For each byte, the numbers of its set bits, a byte each.
struct SetBits {
  constexpr SetBits() {
    for (int byte = 0; byte < 256; ++byte) {
      for (int bit = 7; bit >= 0; --bit) {
        if ((byte >> bit & 1) != 0) of[byte] = of[byte] << 8 | bit;
      }
    }
  }

  int64_t of[256]{};
};

/// Copies the places whose bit is set, and returns their number. It may write all kFan.
template <class Scalar>
SPARSEL_INLINE int compress(uint32_t bits, const Scalar* distances, const int32_t* ids,
                            Scalar* kept_distances, int32_t* kept_ids) {
  int kept = 0;
#if defined(__AVX2__)
  if constexpr (std::is_same_v<Scalar, float>) {
    static constexpr SetBits kSetBits;
    SPARSEL_UNROLL
    for (int at = 0; at < kFan; at += 8) {
      const uint32_t byte = bits >> at & 0xFF;
      const __m256i order = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(kSetBits.of[byte]));
      store_raw(kept_distances + kept,
                _mm256_permutevar8x32_ps(_mm256_loadu_ps(distances + at), order));
      store_raw(kept_ids + kept, _mm256_permutevar8x32_epi32(load_raw<__m256i>(ids + at), order));
      kept += __builtin_popcount(byte);
    }
    return kept;
  }
#endif
  for (; bits != 0; bits &= bits - 1, ++kept) {
    kept_distances[kept] = distances[__builtin_ctz(bits)];
    kept_ids[kept] = ids[__builtin_ctz(bits)];
  }
  return kept;
}

}  // namespace sparsel::cpu::SPARSEL_ISA

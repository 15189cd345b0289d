// The reductions of the gather-and-reduce loop. Each holds one tile of an output row in registers.
#pragma once

#include <limits>

#include "cpu/simd/elements.h"
#include "cpu/simd_kernels.h"

namespace sparsel::cpu::SPARSEL_ISA {

/// `Count` vectors of `Lanes` elements, side by side in a row of T. Where they do not fit, the last
/// vector steps back and overlaps the one before, so no load needs a mask or leaves the row.
template <class Element, int LaneCount, int VectorCount>
struct Tile {
  using T = Element;
  using Scalar = Accumulator<T>;
  using V = Vector<Scalar, LaneCount>;
  static constexpr int kLanes = LaneCount;
  static constexpr int kCount = VectorCount;
  static constexpr int kElements = kLanes * kCount;
  static constexpr int kBytes = kElements * sizeof(T);

  SPARSEL_INLINE explicit Tile(int64_t width) : span(width < kElements ? width : kElements) {}

  SPARSEL_INLINE int64_t bytes() const { return span * sizeof(T); }

  SPARSEL_INLINE int64_t offset(int vector) const {
    return vector == kCount - 1 && kCount > 1 && kLanes > 1 ? span - kLanes : vector * kLanes;
  }

  template <class Out>
  SPARSEL_INLINE void write(Out* out, const V (&vectors)[kCount]) const {
    SPARSEL_UNROLL
    for (int i = 0; i < kCount; ++i) store<kLanes>(out + offset(i), vectors[i]);
  }

  int64_t span;
};

/// Sum or mean.
template <class TileType>
struct Sum {
  using Tile = TileType;
  using Scalar = typename Tile::Scalar;
  static constexpr bool kTracksArg = false;
  static constexpr bool kSkipsNan = false;

  SPARSEL_INLINE Sum(const Gather& /*gather*/, int /*first_entry*/) {}

  SPARSEL_INLINE void include(const Tile& tile, const typename Tile::T* row, Scalar weight,
                              int /*entry*/) {
    const auto weights = broadcast<Tile::kLanes>(weight);
    SPARSEL_UNROLL
    for (int i = 0; i < Tile::kCount; ++i) {
      const auto elements = load<Tile::kLanes>(row + tile.offset(i));
      result[i] = multiply_add<Scalar, Tile::kLanes>(weights, elements, result[i]);
    }
  }

  SPARSEL_INLINE void merge(const Sum& other) {
    SPARSEL_UNROLL
    for (int i = 0; i < Tile::kCount; ++i) {
      result[i] = add<Scalar, Tile::kLanes>(result[i], other.result[i]);
    }
  }

  SPARSEL_INLINE void finish(const Gather& gather, int length, bool partial) {
    if (gather.reduce != Reduce::kMean || partial) return;
    const auto divisor = static_cast<Scalar>(length > 0 ? length : 1);
    SPARSEL_UNROLL
    for (int i = 0; i < Tile::kCount; ++i) result[i] /= divisor;
  }

  typename Tile::V result[Tile::kCount]{};
};

template <class TileType>
struct Product {
  using Tile = TileType;
  using Scalar = typename Tile::Scalar;
  using V = typename Tile::V;
  static constexpr bool kTracksArg = false;
  static constexpr bool kSkipsNan = false;

  SPARSEL_INLINE Product(const Gather& /*gather*/, int /*first_entry*/) {
    for (V& vector : result) vector = broadcast<Tile::kLanes>(Scalar{1});
  }

  SPARSEL_INLINE void include(const Tile& tile, const typename Tile::T* row, Scalar weight,
                              int /*entry*/) {
    const V weights = broadcast<Tile::kLanes>(weight);
    SPARSEL_UNROLL
    for (int i = 0; i < Tile::kCount; ++i) {
      result[i] = times(result[i], times(weights, load<Tile::kLanes>(row + tile.offset(i))));
    }
  }

  SPARSEL_INLINE void merge(const Product& other) {
    for (int i = 0; i < Tile::kCount; ++i) result[i] = times(result[i], other.result[i]);
  }

  SPARSEL_INLINE void finish(const Gather& /*gather*/, int /*length*/, bool /*partial*/) {}

  /// Integers wrap.
  SPARSEL_INLINE static V times(V a, V b) {
    if constexpr (std::is_integral_v<Scalar>) {
      return multiply_add<Scalar, Tile::kLanes>(a, b, V{});
    } else {
      return a * b;
    }
  }

  V result[Tile::kCount];
};

/// Max, and min as the max of mirrored products.
///
/// Comparisons skip NaN, so the products are also summed. That costs one instruction, and shows the
/// rare row that has to be looked at again.
template <class TileType, bool TracksArg>
struct Extreme {
  using Tile = TileType;
  using Scalar = typename Tile::Scalar;
  using V = typename Tile::V;
  using Entry = std::conditional_t<sizeof(Scalar) == 4, int32_t, int64_t>;
  static constexpr bool kTracksArg = TracksArg;
  static constexpr bool kSkipsNan = std::is_floating_point_v<Scalar>;

  SPARSEL_INLINE Extreme(const Gather& gather, int first_entry)
      : mirror_(gather.reduce == Reduce::kMin ? -1 : (kSkipsNan ? 1 : 0)),
        weighted_(gather.weights != nullptr) {
    using Limits = std::numeric_limits<Scalar>;
    constexpr Scalar kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    SPARSEL_UNROLL
    for (int i = 0; i < Tile::kCount; ++i) {
      result[i] = broadcast<Tile::kLanes>(kLowest);
      arg[i] = broadcast<Tile::kLanes>(Entry{first_entry});
    }
  }

  SPARSEL_INLINE void include(const Tile& tile, const typename Tile::T* row, Scalar weight,
                              int entry) {
    const V weights = broadcast<Tile::kLanes>(weight);
    const auto entries = broadcast<Tile::kLanes>(Entry{entry});
    V total{};
    SPARSEL_UNROLL
    for (int i = 0; i < Tile::kCount; ++i) {
      const V product = mirrored_product(weights, load<Tile::kLanes>(row + tile.offset(i)));
      if constexpr (kSkipsNan) total = i == 0 ? product : total + product;
      const V best = product > result[i] ? product : result[i];
      if constexpr (TracksArg) arg[i] = best == result[i] ? arg[i] : entries;
      result[i] = best;
    }
    if constexpr (kSkipsNan) probe_ += total;
  }

  /// Only without `arg`, whose ties would need the order of the entries.
  SPARSEL_INLINE void merge(const Extreme& other) {
    SPARSEL_UNROLL
    for (int i = 0; i < Tile::kCount; ++i) {
      result[i] = other.result[i] > result[i] ? other.result[i] : result[i];
    }
    if constexpr (kSkipsNan) probe_ += other.probe_;
  }

  SPARSEL_INLINE void finish(const Gather& /*gather*/, int length, bool /*partial*/) {
    SPARSEL_UNROLL
    for (int i = 0; i < Tile::kCount; ++i) result[i] = length > 0 ? mirrored(result[i]) : V{};
  }

  SPARSEL_INLINE bool may_have_skipped_nan() const {
    return __builtin_isnan(sum_lanes<Scalar, Tile::kLanes>(probe_));
  }

  V result[Tile::kCount];
  Vector<Entry, Tile::kLanes> arg[Tile::kCount];

 private:
  /// Reverses the order exactly. Integers are complemented, as the lowest has no negative.
  SPARSEL_INLINE V mirrored(V values) const {
    if constexpr (std::is_integral_v<Scalar>) {
      return values ^ mirror_;
    } else {
      return values * mirror_;
    }
  }

  SPARSEL_INLINE V mirrored_product(V weights, V elements) const {
    if constexpr (std::is_integral_v<Scalar>) {
      return mirrored(multiply_add<Scalar, Tile::kLanes>(weights, elements, V{}));
    } else {
      const V product = mirrored(weights) * elements;
      if constexpr (TracksArg && kIsHalf<typename Tile::T>) {
        // Products that are equal once stored are a tie, and a tie goes to the first entry.
        if (weighted_) return round_to<typename Tile::T, Tile::kLanes>(product);
      }
      return product;
    }
  }

  V probe_{};
  Scalar mirror_;
  bool weighted_;
};

}  // namespace sparsel::cpu::SPARSEL_ISA

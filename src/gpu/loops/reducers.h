// The reductions of the gather-and-reduce loop. Each holds one element of one output row.
//
// `variant` picks the second of the two reductions that a type serves: mean, or min.
#pragma once

#include <limits>

#include "gpu/elements.h"

namespace sparsel::gpu {

/// Sum or mean.
template <class Element>
struct Sum {
  using T = Element;
  using Scalar = Accumulator<T>;
  static constexpr bool kTracksArg = false;

  static SPARSEL_DEVICE Sum empty() { return {0}; }
  static SPARSEL_DEVICE bool needs_length(bool variant) { return variant; }

  SPARSEL_DEVICE void include(T element, Scalar weight, int64_t /*entry*/, bool /*variant*/) {
    total = add(total, multiply(weight, widen(element)));
  }

  SPARSEL_DEVICE void append(const Sum& later) { total = add(total, later.total); }

  /// Called if needs_length.
  SPARSEL_DEVICE void finish(int64_t length, bool /*variant*/) {
    if (length > 1) total /= static_cast<Scalar>(length);
  }

  SPARSEL_DEVICE T result() const { return narrow<T>(total); }

  Scalar total;
};

template <class Element>
struct Product {
  using T = Element;
  using Scalar = Accumulator<T>;
  static constexpr bool kTracksArg = false;

  static SPARSEL_DEVICE Product empty() { return {1}; }
  static SPARSEL_DEVICE bool needs_length(bool /*variant*/) { return false; }

  SPARSEL_DEVICE void include(T element, Scalar weight, int64_t /*entry*/, bool /*variant*/) {
    total = multiply(total, multiply(weight, widen(element)));
  }

  SPARSEL_DEVICE void append(const Product& later) { total = multiply(total, later.total); }
  SPARSEL_DEVICE void finish(int64_t /*length*/, bool /*variant*/) {}
  SPARSEL_DEVICE T result() const { return narrow<T>(total); }

  Scalar total;
};

template <bool TracksArg>
struct Winner {};

template <>
struct Winner<true> {
  /// Negative while there is none.
  int64_t entry = -1;
};

/// Max, and min as the max of mirrored products. NaN wins, and a tie goes to the first entry.
template <class Element, bool TracksArg>
struct Extreme : Winner<TracksArg> {
  using T = Element;
  using Scalar = Accumulator<T>;
  static constexpr bool kTracksArg = TracksArg;
  static constexpr Scalar kLowest = std::is_integral_v<Scalar>
                                        ? std::numeric_limits<Scalar>::lowest()
                                        : -std::numeric_limits<Scalar>::infinity();

  static SPARSEL_DEVICE Extreme empty() { return {{}, kLowest}; }
  static SPARSEL_DEVICE bool needs_length(bool /*variant*/) { return true; }

  SPARSEL_DEVICE void include(T element, Scalar weight, int64_t position, bool variant) {
    Scalar product = multiply(weight, widen(element));
    if constexpr (TracksArg) {
      // Products that are equal once stored are a tie.
      if constexpr (kIsHalf<T>) product = widen(narrow<T>(product));
      append({{position}, mirrored(product, variant)});
    } else {
      append({{}, mirrored(product, variant)});
    }
  }

  SPARSEL_DEVICE void append(const Extreme& later) {
    bool wins = !(later.best <= best) && best == best;
    if constexpr (TracksArg) wins = wins || this->entry < 0;
    if (wins) *this = later;
  }

  SPARSEL_DEVICE void finish(int64_t length, bool variant) {
    best = length > 0 ? mirrored(best, variant) : 0;
  }

  SPARSEL_DEVICE T result() const { return narrow<T>(best); }

  /// Reverses the order exactly. Integers are complemented, as the lowest has no negative.
  static SPARSEL_DEVICE Scalar mirrored(Scalar value, bool variant) {
    if constexpr (std::is_integral_v<Scalar>) {
      return variant ? ~value : value;
    } else {
      return variant ? -value : value;
    }
  }

  Scalar best;
};

}  // namespace sparsel::gpu

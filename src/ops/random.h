// Counter-based random numbers: each is a function of a key and of where it is used, so neither
// threads nor devices change a result. Plain constexpr code, which GPU kernels can include.
#pragma once

#include <cstdint>

namespace sparsel {

/// SplitMix64 (Steele, Lea and Flood, 2014), read at any position.
class Random {
 public:
  explicit constexpr Random(uint64_t key) : state_(mix(key)) {}

  /// An independent sequence for one part of the work, such as a hop or a node.
  constexpr Random fork(uint64_t part) const { return Random(state_ + part * kForkStep); }

  constexpr uint64_t bits(uint64_t counter) const { return mix(state_ + (counter + 1) * kStep); }

  /// In [0, bound). No outcome's probability is off by more than 2^-64.
  constexpr int64_t below(uint64_t counter, int64_t bound) const {
    return static_cast<int64_t>(__uint128_t{bits(counter)} * static_cast<uint64_t>(bound) >> 64);
  }

  /// In (0, 1].
  constexpr double fraction(uint64_t counter) const {
    return static_cast<double>(static_cast<int64_t>(bits(counter) >> 11) + 1) * 0x1p-53;
  }

  /// A bijection that spreads each bit over all.
  static constexpr uint64_t mix(uint64_t word) {
    word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9;
    word = (word ^ (word >> 27)) * 0x94D049BB133111EB;
    return word ^ (word >> 31);
  }

 private:
  static constexpr uint64_t kStep = 0x9E3779B97F4A7C15;      // 2^64 over the golden ratio
  static constexpr uint64_t kForkStep = 0xBB67AE8584CAA73B;  // 2^64 times sqrt(3), wrapped

  uint64_t state_;
};

}  // namespace sparsel

#pragma once

#include <cstdint>

namespace sparsel {

/// Divides by multiplying, which is several times quicker.
class Divisor {
 public:
  struct Result {
    uint64_t quotient;
    uint64_t remainder;
  };

  explicit constexpr Divisor(uint64_t divisor = 1)
      : divisor_(divisor), reciprocal_(UINT64_MAX / divisor) {}

  constexpr Result divide(uint64_t number) const {
    // The estimate is right, or too small by one.
    const auto estimate =
        static_cast<uint64_t>(static_cast<__uint128_t>(number) * reciprocal_ >> 64);
    const uint64_t rest = number - estimate * divisor_;
    const uint64_t is_short = rest >= divisor_ ? 1 : 0;
    return {estimate + is_short, rest - (divisor_ & -is_short)};
  }

 private:
  uint64_t divisor_;
  uint64_t reciprocal_;
};

}  // namespace sparsel

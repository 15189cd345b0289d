#include "roce/tuning.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "net/support/error.h"

namespace sparsel::net {
namespace {

/// As for NCCL, -1 is unset.
std::optional<uint8_t> number_in(const char* variable, int most) {
  const char* given = std::getenv(variable);
  const std::string_view digits = given == nullptr ? "" : given;
  if (digits.empty() || digits == "-1") return std::nullopt;
  int number = -1;
  const bool is_hex = digits.starts_with("0x");
  const char* end =
      std::from_chars(digits.begin() + (is_hex ? 2 : 0), digits.end(), number, is_hex ? 16 : 10)
          .ptr;
  if (end == digits.end() && number >= 0 && number <= most) return number;
  throw Error(HCCL_E_PARA, variable, " is '", digits, "', and not a number from 0 to ", most);
}

}  // namespace

Tuning Tuning::from_environment() {
  Tuning tuning;
  tuning.traffic_class = number_in("SPARSEL_IB_TC", 255).value_or(tuning.traffic_class);
  tuning.service_level = number_in("SPARSEL_IB_SL", 15).value_or(tuning.service_level);
  tuning.timeout = number_in("SPARSEL_IB_TIMEOUT", 31).value_or(tuning.timeout);
  tuning.retries = number_in("SPARSEL_IB_RETRY_CNT", 7).value_or(tuning.retries);
  tuning.gid_index = number_in("SPARSEL_IB_GID_INDEX", 255);
  return tuning;
}

Tuning Tuning::for_channel(const HcommChannelDesc& desc) const {
  const auto& wishes = desc.roceAttr;
  Tuning tuning = *this;
  if (wishes.tc != UINT8_MAX) tuning.traffic_class = wishes.tc;
  if (wishes.sl != UINT8_MAX) tuning.service_level = std::min<uint8_t>(wishes.sl, 15);
  if (wishes.retryInterval != UINT32_MAX) {
    tuning.timeout = std::clamp(wishes.retryInterval, 5U, 24U);  // HCOMM's range.
  }
  if (wishes.retryCnt != UINT32_MAX) tuning.retries = std::min(wishes.retryCnt, 7U);
  return tuning;
}

}  // namespace sparsel::net

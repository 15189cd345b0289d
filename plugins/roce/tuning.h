// What a fabric's operators tell its users to set. The names and defaults follow NCCL's.
#pragma once

#include <optional>

#include "sparsel/net/types.h"

namespace sparsel::net {

struct Tuning {
  /// Throws HCCL_E_PARA for a variable that is no number in its range.
  static Tuning from_environment();

  /// With what the descriptor sets.
  Tuning for_channel(const HcommChannelDesc& desc) const;

  uint8_t traffic_class = 0;
  uint8_t service_level = 0;
  uint8_t timeout = 20;  ///< 4.096 µs times two to this power.
  uint8_t retries = 7;
  std::optional<uint8_t> gid_index;
};

}  // namespace sparsel::net

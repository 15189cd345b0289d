#pragma once

#include <memory>
#include <vector>

#include "common/registry.h"
#include "ub/urma.h"

namespace sparsel::net {

/// A UB device, opened at one of its EIDs.
struct UbDevice {
  /// Throws HCCL_E_UNAVAIL if none has the address, or it lacks that kind of path.
  static UbDevice with_address(const CommAddr& address, const urma::PathKind& wanted);

  /// The segment starts where the memory's first page does, as the device demands.
  Pin pin(void* memory, uint64_t bytes) const;

  std::shared_ptr<urma::Context> context;
  urma::Eid eid;
  bool is_bonded;
  urma::PathKind path;
  uint8_t priority;
  uint32_t completion_depth, send_depth, receive_depth;
  uint64_t read_bytes, write_bytes;
};

/// Throws HCCL_E_UNAVAIL if there is none.
std::vector<urma::Device*> ub_devices();

/// A secret for a segment or a queue.
uint32_t new_token();

}  // namespace sparsel::net

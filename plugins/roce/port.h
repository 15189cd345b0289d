#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "roce/verbs.h"
#include "sparsel/net/types.h"

namespace sparsel::net {

/// An active port of an RDMA device, and the GID that it sends from.
struct Port {
  /// The one with this IP address, whose RoCE v2 GID is taken unless an index names another. Throws
  /// HCCL_E_UNAVAIL if there is none.
  static Port with_address(const CommAddr& address, std::optional<uint8_t> gid_index);

  std::shared_ptr<verbs::Context> context;
  std::shared_ptr<verbs::ProtectionDomain> domain;
  verbs::GidEntry gid;
  verbs::PortAttributes attributes;
};

/// Throws HCCL_E_UNAVAIL if none can be opened.
std::vector<std::shared_ptr<verbs::Context>> open_rdma_devices();

}  // namespace sparsel::net

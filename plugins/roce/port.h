#pragma once

#include <memory>

#include "net/support/error.h"
#include "roce/verbs.h"

namespace sparsel::net {

/// Owns a verbs object, and keeps the one that it was made from alive. Throws if it is null.
template <class T>
std::shared_ptr<T> own(T* object, int (*destroy)(T*), std::string_view what,
                       std::shared_ptr<void> parent = nullptr) {
  if (object == nullptr) fail_with_errno(what);
  return {object, [destroy, parent = std::move(parent)](T* owned) { destroy(owned); }};
}

/// The port of an RDMA device that has a given IP address.
struct Port {
  /// Throws HCCL_E_UNAVAIL if there is none that is active.
  static Port with_address(const CommAddr& address);

  std::shared_ptr<verbs::Context> context;
  std::shared_ptr<verbs::ProtectionDomain> domain;
  verbs::GidEntry gid;
  verbs::PortAttributes attributes;
};

}  // namespace sparsel::net

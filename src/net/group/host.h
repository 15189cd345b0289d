// Which host this is, and which of its addresses to use.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "sparsel/net/types.h"

namespace sparsel::net {

/// Equal for processes that share a kernel and a network namespace.
struct HostId {
  std::array<char, 40> boot;
  uint64_t network;

  bool operator==(const HostId&) const = default;
};

HostId this_host();

/// The interface's IPv4 address, or else an IPv6 one that is not link-local. Throws if it has none.
/// The name may also be the address itself.
CommAddr address_of_interface(const std::string& name);

/// The address that packets to there would come from, unless that is loopback. Sends nothing.
std::optional<CommAddr> address_toward(const CommAddr& destination);
std::optional<CommAddr> address_toward(const std::string& host);

/// That of the first interface that is up and not loopback. Throws if there is none.
CommAddr first_outward_address();

}  // namespace sparsel::net

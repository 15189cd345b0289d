// IP addresses in the ABI's form and in the kernel's.
#pragma once

#include <sys/socket.h>

#include <optional>
#include <string>

#include "sparsel/net/types.h"

namespace sparsel::net {

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t size = sizeof(sockaddr_storage);

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
};

/// The address in the one form that can be compared. An EID becomes the IP address that it spells.
/// Throws for other types.
CommAddr canonical(const CommAddr& address);

SocketAddress ip_socket_address(const CommAddr& address, uint16_t port);
std::optional<CommAddr> ip_of(const sockaddr* address);

std::optional<CommAddr> parse_ip(const std::string& literal);
std::string to_string(const CommAddr& address);

/// An endpoint on this host.
EndpointDesc host_endpoint(CommProtocol protocol, const CommAddr& address);

}  // namespace sparsel::net

#include "net/support/address.h"

#include <arpa/inet.h>

#include <array>
#include <cstring>

#include "net/support/error.h"

namespace sparsel::net {
namespace {

template <class Specific>
SocketAddress generic(const Specific& specific) {
  SocketAddress address;
  std::memcpy(&address.storage, &specific, sizeof specific);
  address.size = sizeof specific;
  return address;
}

CommAddr make_ip(CommAddrType type, const void* bytes) {
  CommAddr address{};
  address.type = type;
  std::memcpy(address.raws, bytes,
              type == COMM_ADDR_TYPE_IP_V4 ? sizeof(in_addr) : sizeof(in6_addr));
  return address;
}

}  // namespace

CommAddr canonical(const CommAddr& address) {
  if (address.type == COMM_ADDR_TYPE_IP_V4) return make_ip(address.type, address.raws);
  if (address.type != COMM_ADDR_TYPE_IP_V6 && address.type != COMM_ADDR_TYPE_EID) {
    throw Error(HCCL_E_PARA, "address type ", address.type, " is not IPv4, IPv6 or an EID");
  }
  // liburma maps an IPv4 address as IPv6 does. HCOMM puts it behind twelve zeros, as in ::1.
  const uint8_t* ipv4 = address.raws + 12;
  const bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(&address.addr6) ||
                       (IN6_IS_ADDR_V4COMPAT(&address.addr6) && ipv4[0] != 0);
  return is_ipv4 ? make_ip(COMM_ADDR_TYPE_IP_V4, ipv4)
                 : make_ip(COMM_ADDR_TYPE_IP_V6, address.raws);
}

SocketAddress ip_socket_address(const CommAddr& address, uint16_t port) {
  if (address.type == COMM_ADDR_TYPE_IP_V4) {
    return generic(sockaddr_in{AF_INET, htons(port), address.addr, {}});
  }
  return generic(sockaddr_in6{AF_INET6, htons(port), 0, address.addr6, 0});
}

std::optional<CommAddr> ip_of(const sockaddr* address) {
  if (address != nullptr && address->sa_family == AF_INET) {
    return make_ip(COMM_ADDR_TYPE_IP_V4, &reinterpret_cast<const sockaddr_in*>(address)->sin_addr);
  }
  if (address != nullptr && address->sa_family == AF_INET6) {
    return make_ip(COMM_ADDR_TYPE_IP_V6,
                   &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
  }
  return std::nullopt;
}

std::optional<CommAddr> parse_ip(const std::string& literal) {
  in6_addr bytes{};
  if (inet_pton(AF_INET, literal.c_str(), &bytes) == 1)
    return make_ip(COMM_ADDR_TYPE_IP_V4, &bytes);
  if (inet_pton(AF_INET6, literal.c_str(), &bytes) == 1)
    return make_ip(COMM_ADDR_TYPE_IP_V6, &bytes);
  return std::nullopt;
}

std::string to_string(const CommAddr& address) {
  std::array<char, INET6_ADDRSTRLEN> literal{};
  const int family = address.type == COMM_ADDR_TYPE_IP_V4 ? AF_INET : AF_INET6;
  return inet_ntop(family, address.raws, literal.data(), literal.size());
}

EndpointDesc host_endpoint(CommProtocol protocol, const CommAddr& address) {
  EndpointDesc desc;
  EndpointDescInit(&desc, 1);
  desc.protocol = protocol;
  desc.commAddr = address;
  desc.loc.locType = ENDPOINT_LOC_TYPE_HOST;
  return desc;
}

}  // namespace sparsel::net

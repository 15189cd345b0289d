#include "net/group/host.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/stat.h>

#include <fstream>
#include <memory>

#include "net/support/address.h"
#include "net/support/error.h"
#include "net/support/posix.h"

namespace sparsel::net {
namespace {

bool is_loopback(const CommAddr& address) {
  if (address.type == COMM_ADDR_TYPE_IP_V4) return address.raws[0] == IN_LOOPBACKNET;
  return IN6_IS_ADDR_LOOPBACK(&address.addr6);
}

template <class Filter>
std::optional<CommAddr> find_address(const Filter& is_wanted) {
  ifaddrs* first = nullptr;
  checked(getifaddrs(&first), "getifaddrs");
  const std::shared_ptr<ifaddrs> owner(first, freeifaddrs);
  std::optional<CommAddr> ipv6;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const std::optional<CommAddr> address = ip_of(entry->ifa_addr);
    if (!address || (entry->ifa_flags & IFF_UP) == 0 || !is_wanted(*entry)) continue;
    if (address->type == COMM_ADDR_TYPE_IP_V4) return address;
    if (!ipv6 && !IN6_IS_ADDR_LINKLOCAL(&address->addr6)) ipv6 = address;
  }
  return ipv6;
}

}  // namespace

HostId this_host() {
  HostId host{};
  std::ifstream boot("/proc/sys/kernel/random/boot_id");
  if (!boot.getline(host.boot.data(), host.boot.size())) fail_with_errno("reading the boot id");
  struct stat network{};
  checked(stat("/proc/thread-self/ns/net", &network), "/proc/thread-self/ns/net");
  host.network = network.st_ino;
  return host;
}

CommAddr address_of_interface(const std::string& name) {
  if (const auto address = parse_ip(name)) return canonical(*address);
  const auto address = find_address([&](const ifaddrs& entry) { return entry.ifa_name == name; });
  if (address) return *address;
  throw Error(HCCL_E_NOT_FOUND, "no interface named '", name,
              "' is up and has an address; see SPARSEL_NET_IFNAME");
}

std::optional<CommAddr> address_toward(const CommAddr& destination) {
  const SocketAddress remote = ip_socket_address(destination, 1);
  const Descriptor probe(socket(remote.storage.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  SocketAddress local;
  if (connect(probe.get(), remote.get(), remote.size) != 0 ||
      getsockname(probe.get(), local.get(), &local.size) != 0) {
    return std::nullopt;
  }
  const std::optional<CommAddr> address = ip_of(local.get());
  return address && !is_loopback(*address) ? address : std::nullopt;
}

std::optional<CommAddr> address_toward(const std::string& host) {
  addrinfo* first = nullptr;
  if (host.empty() || getaddrinfo(host.c_str(), nullptr, nullptr, &first) != 0) return std::nullopt;
  const std::shared_ptr<addrinfo> owner(first, freeaddrinfo);
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    const std::optional<CommAddr> destination = ip_of(entry->ai_addr);
    if (const auto address = destination ? address_toward(*destination) : std::nullopt) {
      return address;
    }
  }
  return std::nullopt;
}

CommAddr first_outward_address() {
  const auto address =
      find_address([](const ifaddrs& entry) { return (entry.ifa_flags & IFF_LOOPBACK) == 0; });
  if (address) return *address;
  throw Error(HCCL_E_NOT_FOUND, "ranks are on other hosts, but only loopback is up here");
}

}  // namespace sparsel::net

#include "roce/port.h"

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "net/support/address.h"

namespace sparsel::net {
namespace {

/// A RoCE v2 GID is the IPv6 address, or the IPv4 address mapped into one.
verbs::Gid gid_of(const CommAddr& address) {
  verbs::Gid gid{};
  if (address.type == COMM_ADDR_TYPE_IP_V6) {
    std::copy_n(address.raws, gid.raw.size(), gid.raw.begin());
  } else {
    gid.raw[10] = gid.raw[11] = 0xFF;
    std::copy_n(address.raws, sizeof address.addr, gid.raw.begin() + 12);
  }
  return gid;
}

std::optional<verbs::GidEntry> find_gid(verbs::Context* context, const verbs::Gid& gid) {
  std::vector<verbs::GidEntry> table(UINT16_MAX / sizeof(verbs::GidEntry));  // The kernel's limit.
  const ssize_t count =
      verbs::library().query_gid_table(context, table.data(), table.size(), 0, sizeof table[0]);
  for (const verbs::GidEntry& entry : std::span(table).first(std::max<ssize_t>(count, 0))) {
    if (entry.gid_type == verbs::kGidRoceV2 && entry.gid.raw == gid.raw) return entry;
  }
  return std::nullopt;
}

}  // namespace

Port Port::with_address(const CommAddr& address) {
  const verbs::Library& ibv = verbs::library();
  int count = 0;
  const std::unique_ptr<verbs::Device*, void (*)(verbs::Device**)> devices(
      ibv.get_device_list(&count), ibv.free_device_list);
  for (verbs::Device* device : std::span(devices.get(), devices ? count : 0)) {
    verbs::Context* opened = ibv.open_device(device);
    if (opened == nullptr) continue;
    Port port{};
    port.context = own(opened, ibv.close_device, "ibv_open_device");
    const std::optional<verbs::GidEntry> gid = find_gid(opened, gid_of(address));
    if (!gid || ibv.query_port(opened, gid->port_num, &port.attributes) != 0 ||
        port.attributes.state != verbs::kPortActive) {
      continue;
    }
    port.gid = *gid;
    port.domain = own(ibv.alloc_pd(opened), ibv.dealloc_pd, "ibv_alloc_pd", port.context);
    return port;
  }
  throw Error(HCCL_E_UNAVAIL, "no active RoCE v2 port has the address ", to_string(address));
}

}  // namespace sparsel::net

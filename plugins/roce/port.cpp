#include "roce/port.h"

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "common/rdma.h"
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

std::optional<verbs::GidEntry> find_gid(verbs::Context* context, const CommAddr& address,
                                        std::optional<uint8_t> index) {
  std::vector<verbs::GidEntry> table(UINT16_MAX / sizeof(verbs::GidEntry));  // The kernel's limit.
  const ssize_t count =
      verbs::library().query_gid_table(context, table.data(), table.size(), 0, sizeof table[0]);
  table.resize(std::max<ssize_t>(count, 0));
  const auto own = std::find_if(table.begin(), table.end(), [&](const verbs::GidEntry& entry) {
    return entry.gid.raw == gid_of(address).raw && (index || entry.gid_type == verbs::kGidRoceV2);
  });
  if (own == table.end()) return std::nullopt;
  if (!index) return *own;
  for (const verbs::GidEntry& entry : table) {
    if (entry.port_num == own->port_num && entry.gid_index == *index) return entry;
  }
  throw Error(HCCL_E_PARA, "SPARSEL_IB_GID_INDEX is ", *index, ", but the port with the address ",
              to_string(address), " has no such GID");
}

}  // namespace

std::vector<std::shared_ptr<verbs::Context>> open_rdma_devices() {
  const verbs::Library& ibv = verbs::library();
  int count = 0;
  const std::unique_ptr<verbs::Device*, void (*)(verbs::Device**)> devices(
      ibv.get_device_list(&count), ibv.free_device_list);
  std::vector<std::shared_ptr<verbs::Context>> contexts;
  for (verbs::Device* device : std::span(devices.get(), devices ? count : 0)) {
    verbs::Context* opened = ibv.open_device(device);
    if (opened != nullptr) contexts.push_back(own(opened, ibv.close_device, "ibv_open_device"));
  }
  if (contexts.empty()) throw Error(HCCL_E_UNAVAIL, "there is no RDMA device");
  return contexts;
}

Port Port::with_address(const CommAddr& address, std::optional<uint8_t> gid_index) {
  const verbs::Library& ibv = verbs::library();
  for (const auto& context : open_rdma_devices()) {
    Port port{};
    const std::optional<verbs::GidEntry> gid = find_gid(context.get(), address, gid_index);
    if (!gid || ibv.query_port(context.get(), gid->port_num, &port.attributes) != 0 ||
        port.attributes.state != verbs::kPortActive) {
      continue;
    }
    port.context = context;
    port.gid = *gid;
    port.domain = own(ibv.alloc_pd(context.get()), ibv.dealloc_pd, "ibv_alloc_pd", context);
    return port;
  }
  throw Error(HCCL_E_UNAVAIL, "no active RoCE v2 port has the address ", to_string(address));
}

}  // namespace sparsel::net

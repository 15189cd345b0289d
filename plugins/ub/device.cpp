#include "ub/device.h"

#include <algorithm>
#include <cstring>

#include "common/rdma.h"
#include "net/support/address.h"

namespace sparsel::net {
namespace {

std::optional<urma::EidEntry> find_eid(urma::Device* device, const CommAddr& address) {
  uint32_t count = 0;
  const std::unique_ptr<urma::EidEntry, void (*)(urma::EidEntry*)> entries(
      urma::library().get_eid_list(device, &count), urma::library().free_eid_list);
  for (const urma::EidEntry& entry : std::span(entries.get(), entries ? count : 0)) {
    CommAddr candidate{};
    candidate.type = COMM_ADDR_TYPE_EID;
    std::copy(entry.eid.begin(), entry.eid.end(), candidate.eid);
    if (to_string(canonical(candidate)) == to_string(address)) return entry;
  }
  return std::nullopt;
}

std::optional<uint8_t> priority_for(const urma::DeviceAttributes& device, uint32_t path_bit) {
  const auto is_written = [](uint32_t word) { return word != UINT32_MAX; };
  if (std::ranges::none_of(device.since_26_06, is_written)) return device.priorities.size() - 1;
  for (size_t priority = 0; priority < device.priorities.size(); ++priority) {
    if ((device.priorities[priority].path_bits & path_bit) != 0) return priority;
  }
  return std::nullopt;
}

UbDevice open_device(urma::Device* found, const urma::EidEntry& entry,
                     const urma::PathKind& wanted) {
  const urma::Library& urma = urma::library();
  const std::string_view name(found->name.data(), strnlen(found->name.data(), found->name.size()));
  urma::DeviceAttributes attributes;
  std::memset(&attributes, 0xFF, sizeof attributes);  // To see how much this release writes.
  require_success(urma.query_device(found, &attributes), "urma_query_device");

  UbDevice device{};
  device.eid = entry.eid;
  device.is_bonded = name.starts_with("bonding_dev");
  device.path = device.is_bonded ? urma::kCompactPath : wanted;
  std::optional<uint8_t> priority = priority_for(attributes, device.path.priority_bit);
  if (device.is_bonded) priority = priority.value_or(0);  // It need not list any.
  if (!priority || (attributes.modes & urma::kReliableToAnyPeer) == 0) {
    throw Error(HCCL_E_UNAVAIL, name, " offers no reliable messages over ", device.path.name,
                "; protocol 5 is RTP, and 4 is CTP");
  }
  device.priority = *priority;
  device.completion_depth = attributes.completion_depth;
  device.send_depth = attributes.send_depth;
  device.receive_depth = attributes.receive_depth;
  const auto or_message = [&](uint32_t bytes) {
    return bytes > 0 ? bytes : attributes.message_bytes;
  };
  device.read_bytes = or_message(attributes.read_bytes);
  device.write_bytes = or_message(attributes.write_bytes);
  device.context =
      own(urma.create_context(found, entry.index), urma.delete_context, "urma_create_context");
  return device;
}

}  // namespace

std::vector<urma::Device*> ub_devices() {
  int count = 0;
  const std::unique_ptr<urma::Device*, void (*)(urma::Device**)> list(
      urma::library().get_device_list(&count), urma::library().free_device_list);
  std::vector devices(list.get(), list.get() + (list ? count : 0));  // They outlive their list.
  std::erase_if(devices,
                [](const urma::Device* device) { return device->type != urma::kUbDevice; });
  if (devices.empty()) throw Error(HCCL_E_UNAVAIL, "there is no UB device");
  return devices;
}

UbDevice UbDevice::with_address(const CommAddr& address, const urma::PathKind& wanted) {
  for (urma::Device* device : ub_devices()) {
    if (const auto entry = find_eid(device, address)) return open_device(device, *entry, wanted);
  }
  throw Error(HCCL_E_UNAVAIL, "no UB device has the EID ", to_string(address));
}

Pin UbDevice::pin(void* memory, uint64_t bytes) const {
  constexpr uint64_t kAlignment = 4096;
  const uint64_t before = reinterpret_cast<uint64_t>(memory) % kAlignment;
  const uint32_t token = new_token();
  urma::SegmentOptions options{};
  options.address = reinterpret_cast<uint64_t>(memory) - before;
  options.bytes = before + bytes;
  options.token = token;
  options.flags = urma::kPlainToken | urma::kReadable | urma::kWritable;
  const auto segment = own(urma::library().register_seg(context.get(), &options),
                           urma::library().unregister_seg, "urma_register_seg", context);
  return {token, reinterpret_cast<uint64_t>(segment.get()), segment, segment->description};
}

uint32_t new_token() { return 1 + random_bits() % UINT32_MAX; }

}  // namespace sparsel::net

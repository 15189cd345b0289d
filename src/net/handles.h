// What the API's handles stand for.
#pragma once

#include "net/loader.h"

namespace sparsel::net {

/// An endpoint or a channel inside a plugin, with our own copy of its table.
template <class Ops>
struct Instance {
  const Plugin* plugin = nullptr;
  CommProtocol protocol = COMM_PROTOCOL_RESERVED;
  void* context = nullptr;
  Ops ops{};

  template <class Op, class... Arguments>
  int32_t call(Op Ops::* op, Arguments... arguments) const {
    return ops.*op == nullptr ? HCCL_E_NOT_SUPPORT : (ops.*op)(context, arguments...);
  }
};

using EndpointInstance = Instance<HcommNicEndpointOps>;
using ChannelInstance = Instance<HcommNicChannelOps>;

inline constexpr ChannelHandle kPluginChannelBit = ChannelHandle{1} << 63;

inline ChannelInstance& channel_of(ChannelHandle handle) {
  return *reinterpret_cast<ChannelInstance*>(handle & ~kPluginChannelBit);
}

inline ChannelHandle handle_of(const ChannelInstance* channel) {
  return reinterpret_cast<ChannelHandle>(channel) | kPluginChannelBit;
}

/// As HcommChannelCreate, for one stream of a plugin that has them. Throws.
ChannelHandle create_stream(EndpointHandle endpoint, const HcommChannelDesc& desc);

}  // namespace sparsel::net

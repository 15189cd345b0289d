// The control functions: the lives of endpoints, regions and channels.
#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>
#include <mutex>
#include <set>

#include "net/handles.h"
#include "net/support/error.h"
#include "sparsel/net/api.h"

namespace sparsel::net {
namespace {

constexpr uint32_t kUnset = UINT32_MAX;

struct TableRules {
  const char* kind;
  uint32_t magic;
  uint32_t version;
  uint32_t size_in_layout_a;
  HcommResult refusal;
};

constexpr TableRules kEndpointRules{"endpoint", HCOMM_NIC_ENDPOINT_OPS_MAGIC_WORD,
                                    HCOMM_NIC_ENDPOINT_OPS_VERSION, 72, HCCL_E_PARA};
constexpr TableRules kChannelRules{"channel", HCOMM_NIC_CHANNEL_OPS_MAGIC_WORD,
                                   HCOMM_NIC_CHANNEL_OPS_VERSION, 112, HCCL_E_INTERNAL};

struct LiveEndpoints {
  std::mutex mutex;
  std::set<EndpointHandle> handles;
};

LiveEndpoints& live_endpoints() {
  static auto* const kLive = new LiveEndpoints;  // Threads may outlive main.
  return *kLive;
}

EndpointInstance& endpoint_of(EndpointHandle handle) {
  require_pointers(handle);
  const std::lock_guard lock(live_endpoints().mutex);
  if (!live_endpoints().handles.contains(handle)) throw Error(HCCL_E_NOT_FOUND, "no such endpoint");
  return *static_cast<EndpointInstance*>(handle);
}

void pass_on(int32_t result) {
  if (result != HCCL_SUCCESS) throw Error(result, "the plugin gave error ", result);
}

void require_count(uint32_t count) {
  if (count == 0) throw Error(HCCL_E_PARA, "the count is 0");
}

template <class Ops>
std::string table_fault(const Ops* table, const TableRules& rules) {
  if (table == nullptr) return "is NULL";
  std::string fault = header_fault(table->header, rules.magic, rules.version,
                                   offsetof(Ops, destroy) + sizeof table->destroy);
  if (!fault.empty()) return fault;
  if (table->header.size == rules.size_in_layout_a) {
    return text("has size ", table->header.size,
                ": that is the older layout A, with other slots. Rebuild it for layout B");
  }
  return table->destroy == nullptr ? "has no destroy" : "";
}

template <class Ops>
void destroy(Instance<Ops>* instance) {
  const std::unique_ptr<Instance<Ops>> owned(instance);
  if (const int32_t result = owned->call(&Ops::destroy); result != HCCL_SUCCESS) {
    log(owned->plugin->path, ": destroy gave error ", result);
  }
}

/// Creates, validates and initialises. A refused table is never called, not even its `destroy`.
template <class Ops, class Create>
Instance<Ops>* instantiate(const Plugin& plugin, CommProtocol protocol, const TableRules& rules,
                           const Create& create) {
  auto instance = std::make_unique<Instance<Ops>>();
  instance->plugin = &plugin;
  instance->protocol = protocol;
  Ops* table = nullptr;
  pass_on(create(&instance->context, &table));
  if (const std::string fault = table_fault(table, rules); !fault.empty()) {
    log("refused ", plugin.path, ": its ", rules.kind, " table ", fault);
    throw Error(rules.refusal, "the plugin's ", rules.kind, " table ", fault);
  }
  const size_t whole_slots = table->header.size / sizeof(void*) * sizeof(void*);
  std::memcpy(&instance->ops, table, std::min(whole_slots, sizeof(Ops)));
  const int32_t result = instance->ops.init == nullptr ? HCCL_SUCCESS : instance->call(&Ops::init);
  if (result != HCCL_SUCCESS) destroy(instance.release());
  pass_on(result);
  return instance.release();
}

void apply_protocol_defaults(HcommChannelDesc& desc, CommProtocol protocol) {
  if (protocol == COMM_PROTOCOL_ROCE || protocol == SPARSEL_NET_PROTOCOL_ROCE) {
    if (desc.roceAttr.queueNum == kUnset) desc.roceAttr.queueNum = 1;
    if (desc.roceAttr.cqAttrFlags == kUnset) desc.roceAttr.cqAttrFlags = 0;
    if (desc.qos != kUnset) {  // A priority is a service level, and the class selector of a DSCP.
      desc.roceAttr.sl = desc.qos & 7U;
      desc.roceAttr.tc = desc.roceAttr.sl << 5U;
    }
  } else if (protocol == COMM_PROTOCOL_UB_CTP || protocol == COMM_PROTOCOL_UBC_TP ||
             protocol == COMM_PROTOCOL_UB_RTP || protocol == SPARSEL_NET_PROTOCOL_UB) {
    uint32_t& depth = desc.ubAttr.sqDepth;
    if (depth != kUnset) depth = std::bit_ceil(std::min(depth, 1U << 31U));
  }
}

/// The descriptor in the current version, whichever one the caller was built for.
HcommChannelDesc upgraded(const HcommChannelDesc* given, CommProtocol protocol) {
  const CommAbiHeader& header = given->header;
  if (header.magicWord != HCOMM_CHANNEL_MAGIC_WORD || header.size < sizeof header) {
    throw Error(HCCL_E_PARA, "the channel descriptor was not initialised");
  }
  const size_t known = header.version <= 1  ? offsetof(HcommChannelDesc, qos)
                       : header.version < 3 ? offsetof(HcommChannelDesc, channelName)
                                            : sizeof(HcommChannelDesc);
  HcommChannelDesc desc;
  HcommChannelDescInit(&desc, 1);
  const CommAbiHeader current = desc.header;
  std::memcpy(&desc, given, std::min<size_t>(header.size, known));
  desc.header = current;
  if (header.version < 4) desc.roceAttr.srcPortList = nullptr;
  if (reinterpret_cast<uintptr_t>(desc.channelName) == UINTPTR_MAX) desc.channelName = nullptr;
  if (desc.channelName != nullptr &&
      strnlen(desc.channelName, HCOMM_CHANNEL_NAME_MAX_LEN + 1) > HCOMM_CHANNEL_NAME_MAX_LEN) {
    throw Error(HCCL_E_PARA, "the channel's name is too long");
  }
  apply_protocol_defaults(desc, protocol);
  return desc;
}

ChannelHandle create_channel(const EndpointInstance& endpoint, const HcommChannelDesc* given,
                             decltype(Plugin::create_channel) create) {
  const HcommChannelDesc desc = upgraded(given, endpoint.protocol);
  const auto* channel = instantiate<HcommNicChannelOps>(
      *endpoint.plugin, endpoint.protocol, kChannelRules,
      [&](void** context, auto** ops) { return create(endpoint.context, &desc, context, ops); });
  return handle_of(channel);
}

/// Calls an endpoint's operation, if it `has_pointers` that are required.
template <class Op, class... Arguments>
HcommResult forward(EndpointHandle endpoint, bool has_pointers, Op HcommNicEndpointOps::* op,
                    Arguments... arguments) {
  return guarded([&] {
    if (!has_pointers) throw Error(HCCL_E_PTR, "a pointer is null");
    pass_on(endpoint_of(endpoint).call(op, arguments...));
  });
}

}  // namespace

ChannelHandle create_stream(EndpointHandle endpoint, const HcommChannelDesc& desc) {
  const EndpointInstance& instance = endpoint_of(endpoint);
  return create_channel(instance, &desc, instance.plugin->streams->create);
}

}  // namespace sparsel::net

using namespace sparsel::net;

HcommResult HcommEndpointCreate(const EndpointDesc* desc, EndpointHandle* endpoint) {
  return guarded([&] {
    require_pointers(desc, endpoint);
    if (desc->loc.locType != ENDPOINT_LOC_TYPE_HOST) {
      const bool valid = desc->loc.locType == ENDPOINT_LOC_TYPE_DEVICE;
      throw Error(valid ? HCCL_E_NOT_SUPPORT : HCCL_E_PARA, "only host endpoints are served");
    }
    const Plugin* plugin = plugin_for(desc->protocol);
    if (plugin == nullptr) throw Error(HCCL_E_NOT_SUPPORT, "no plugin serves this protocol");
    *endpoint = instantiate<HcommNicEndpointOps>(
        *plugin, desc->protocol, kEndpointRules,
        [&](void** context, auto** ops) { return plugin->create_endpoint(desc, context, ops); });
    const std::lock_guard lock(live_endpoints().mutex);
    live_endpoints().handles.insert(*endpoint);
  });
}

HcommResult HcommEndpointDestroy(EndpointHandle endpoint) {
  return guarded([&] {
    EndpointInstance& instance = endpoint_of(endpoint);
    {
      const std::lock_guard lock(live_endpoints().mutex);
      live_endpoints().handles.erase(endpoint);
    }
    destroy(&instance);
  });
}

HcommResult HcommEndpointGetListenPort(EndpointHandle endpoint, uint32_t* port) {
  return forward(endpoint, port != nullptr, &HcommNicEndpointOps::getListenPort, port);
}

HcommResult HcommMemReg(EndpointHandle endpoint, const char* tag, const CommMem* mem,
                        HcommMemHandle* handle) {
  return forward(endpoint, mem && handle, &HcommNicEndpointOps::registerMemory, mem, tag, handle);
}

HcommResult HcommMemUnreg(EndpointHandle endpoint, HcommMemHandle handle) {
  return forward(endpoint, handle != nullptr, &HcommNicEndpointOps::unregisterMemory, handle);
}

HcommResult HcommMemExport(EndpointHandle endpoint, HcommMemHandle handle, void** desc,
                           uint32_t* len) {
  return forward(endpoint, handle && desc && len, &HcommNicEndpointOps::memoryExport, handle, desc,
                 len);
}

HcommResult HcommMemImport(EndpointHandle endpoint, const void* desc, uint32_t len, CommMem* mem) {
  return forward(endpoint, desc && mem, &HcommNicEndpointOps::memoryImport, desc, len, mem);
}

HcommResult HcommMemUnimport(EndpointHandle endpoint, const void* desc, uint32_t len) {
  return forward(endpoint, desc != nullptr, &HcommNicEndpointOps::memoryUnimport, desc, len);
}

HcommResult HcommChannelCreate(EndpointHandle endpoint, CommEngine /*engine*/,
                               HcommChannelDesc* descs, uint32_t count, ChannelHandle* channels) {
  uint32_t created = 0;
  const HcommResult result = guarded([&] {
    require_pointers(descs, channels);
    require_count(count);
    const EndpointInstance& instance = endpoint_of(endpoint);
    // A caller built for another version has descriptors of another size.
    const auto* next = reinterpret_cast<const std::byte*>(descs);
    for (; created < count; ++created) {
      const auto* desc = reinterpret_cast<const HcommChannelDesc*>(next);
      channels[created] = create_channel(instance, desc, instance.plugin->create_channel);
      next += desc->header.size;
    }
  });
  if (result != HCCL_SUCCESS && created > 0) HcommChannelDestroy(channels, created);
  return result;
}

HcommResult HcommChannelGetStatus(const ChannelHandle* channels, uint32_t count,
                                  int32_t* statuses) {
  return guarded([&] {
    require_pointers(channels, statuses);
    require_count(count);
    for (uint32_t i = 0; i < count; ++i) {
      pass_on(channel_of(channels[i]).call(&HcommNicChannelOps::getStatus, &statuses[i]));
    }
  });
}

HcommResult HcommChannelDestroy(const ChannelHandle* channels, uint32_t count) {
  return guarded([&] {
    require_pointers(channels);
    require_count(count);
    for (uint32_t i = 0; i < count; ++i) destroy(&channel_of(channels[i]));
  });
}

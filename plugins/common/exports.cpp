// Two of the three exports, and their tables. Each plugin defines HcommNicPluginGetInfo itself.
#include "common/channel.h"
#include "common/endpoint.h"

namespace sparsel::net {
namespace {

template <class Body>
int32_t with_endpoint(void* endpoint, const Body& body) {
  return guarded([&] { body(*static_cast<Endpoint*>(endpoint)); });
}

constexpr HcommNicEndpointOps endpoint_ops() {
  HcommNicEndpointOps ops{};
  ops.header = {HCOMM_NIC_ENDPOINT_OPS_VERSION, HCOMM_NIC_ENDPOINT_OPS_MAGIC_WORD, sizeof ops, 0};
  ops.destroy = [](void* context) {
    return with_endpoint(context, [](Endpoint& endpoint) { delete &endpoint; });
  };
  ops.registerMemory = [](void* context, const CommMem* memory, const char*, void** handle) {
    return with_endpoint(context, [&](Endpoint& endpoint) {
      require_pointers(memory, handle);
      *handle = endpoint.register_memory(*memory);
    });
  };
  ops.unregisterMemory = [](void* context, void* handle) {
    return with_endpoint(context, [&](Endpoint& endpoint) { endpoint.registry().remove(handle); });
  };
  ops.memoryExport = [](void* context, void* handle, void** blob, uint32_t* bytes) {
    return with_endpoint(context, [&](Endpoint& endpoint) {
      require_pointers(blob, bytes);
      *blob = &endpoint.registry().region(handle);
      *bytes = sizeof(Region);
    });
  };
  ops.memoryImport = [](void* context, const void* blob, uint32_t bytes, CommMem* memory) {
    return with_endpoint(context, [&](Endpoint& endpoint) {
      require_pointers(blob, memory);
      const Region region = endpoint.registry().import(blob, bytes);
      *memory = {COMM_MEM_TYPE_HOST, reinterpret_cast<void*>(region.address), region.size};
    });
  };
  ops.memoryUnimport = [](void* context, const void* blob, uint32_t bytes) {
    return with_endpoint(context, [&](Endpoint& endpoint) {
      require_pointers(blob);
      endpoint.registry().unimport(blob, bytes);
    });
  };
  ops.getListenPort = [](void* context, uint32_t* port) {
    return with_endpoint(context, [&](Endpoint& endpoint) {
      require_pointers(port);
      *port = endpoint.listen_anywhere();
    });
  };
  return ops;
}

template <auto Method, class... Arguments>
int32_t call(void* channel, Arguments... arguments) {
  return guarded([&] { (static_cast<Channel*>(channel)->*Method)(arguments...); });
}

template <auto Method, class... Arguments>
int32_t call_on_thread(void* channel, ThreadHandle /*thread*/, Arguments... arguments) {
  return call<Method>(channel, arguments...);
}

constexpr HcommNicChannelOps channel_ops() {
  HcommNicChannelOps ops = session_ops<Channel>();
  ops.writeNbi = call<&Channel::write>;
  ops.writeNbiOnThread = call_on_thread<&Channel::write>;
  ops.writeWithNotifyNbi = call<&Channel::write_and_notify>;
  ops.writeWithNotifyNbiOnThread = call_on_thread<&Channel::write_and_notify>;
  ops.readNbi = call<&Channel::read>;
  ops.readNbiOnThread = call_on_thread<&Channel::read>;
  ops.notifyRecord = call<&Channel::notify>;
  ops.notifyRecordOnThread = call_on_thread<&Channel::notify>;
  ops.notifyWait = call<&Channel::wait>;
  ops.notifyWaitOnThread = call_on_thread<&Channel::wait>;
  ops.fence = call<&Channel::fence>;
  ops.fenceOnThread = call_on_thread<&Channel::fence>;
  return ops;
}

}  // namespace
}  // namespace sparsel::net

using namespace sparsel::net;

int32_t HcommNicPluginCreateEndpoint(const EndpointDesc* desc, void** ctx,
                                     HcommNicEndpointOps** ops) {
  static constinit HcommNicEndpointOps table = endpoint_ops();
  return guarded([&] {
    require_pointers(desc, ctx, ops);
    *ctx = make_endpoint(*desc).release();
    *ops = &table;
  });
}

int32_t HcommNicPluginCreateChannel(void* endpointCtx, const HcommChannelDesc* desc, void** ctx,
                                    HcommNicChannelOps** ops) {
  static constinit HcommNicChannelOps table = channel_ops();
  return guarded([&] {
    require_pointers(endpointCtx, desc, ctx, ops);
    *ctx = new Channel(*static_cast<Endpoint*>(endpointCtx), *desc);
    *ops = &table;
  });
}

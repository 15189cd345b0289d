// The base of each plugin's endpoint. A plugin derives one class and defines `make_endpoint`.
#pragma once

#include <initializer_list>
#include <memory>
#include <mutex>
#include <vector>

#include "common/connection.h"
#include "common/listener.h"
#include "common/registry.h"
#include "common/transport.h"
#include "sparsel/net/plugin.h"

namespace sparsel::net {

class Endpoint {
 public:
  explicit Endpoint(const EndpointDesc& desc) : address_(canonical(desc.commAddr)) {}
  virtual ~Endpoint() = default;

  const CommAddr& address() const { return address_; }
  Registry& registry() { return registry_; }

  HcommMemHandle register_memory(const CommMem& memory);

  /// Listens on `port` from now on.
  std::shared_ptr<Listener> listen(uint16_t port);
  /// Listens on a free port, the same at each call.
  uint16_t listen_anywhere();

  /// Where the handshake with the server at this address and port takes place.
  virtual SocketAddress locate(const CommAddr& address, uint16_t port) const {
    return ip_socket_address(address, port);
  }

  /// Finishes a channel's handshake in the plugin's own way.
  virtual std::unique_ptr<Transport> open(Connection connection, const HcommChannelDesc& desc,
                                          Completions& completions) = 0;

 protected:
  virtual Pin pin(const CommMem& /*memory*/) { return {random_bits(), 0, nullptr}; }

 private:
  CommAddr address_;
  Registry registry_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<Listener>> listeners_;
  uint16_t free_port_ = 0;
};

std::unique_ptr<Endpoint> make_endpoint(const EndpointDesc& desc);

/// The body of SparselNetPluginGetObstacle. `find_devices` throws if the host has none.
const char* obstacle(const EndpointDesc* desc, void (*find_devices)()) noexcept;

constexpr HcommNicPluginInfo plugin_info(const char* name,
                                         std::initializer_list<CommProtocol> protocols) {
  HcommNicPluginInfo info{};
  info.header = {HCOMM_NIC_PLUGIN_INFO_VERSION, HCOMM_NIC_PLUGIN_INFO_MAGIC_WORD, sizeof info, 0};
  info.name = name;
  for (const CommProtocol protocol : protocols) info.protocols[info.protocolCount++] = protocol;
  return info;
}

}  // namespace sparsel::net

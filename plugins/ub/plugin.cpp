// The UnifiedBus plugin, on liburma. It has run on our stand-in for that, and not on hardware.
#include "common/endpoint.h"
#include "ub/jetty.h"

namespace sparsel::net {
namespace {

class UbEndpoint final : public Endpoint {
 public:
  explicit UbEndpoint(const EndpointDesc& desc)
      : Endpoint(desc),
        device_(UbDevice::with_address(address(), desc.protocol == COMM_PROTOCOL_UB_CTP
                                                      ? urma::kCompactPath
                                                      : urma::kReliablePath)) {}

  std::unique_ptr<Transport> open(Connection connection, const HcommChannelDesc& desc,
                                  Completions& completions) override {
    return std::make_unique<JettyTransport>(device_, std::move(connection), desc, completions);
  }

 protected:
  Pin pin(const CommMem& memory) override { return device_.pin(memory.addr, memory.size); }

 private:
  UbDevice device_;
};

}  // namespace

std::unique_ptr<Endpoint> make_endpoint(const EndpointDesc& desc) {
  return std::make_unique<UbEndpoint>(desc);
}

}  // namespace sparsel::net

const HcommNicPluginInfo* HcommNicPluginGetInfo() {
  static constexpr auto kInfo = sparsel::net::plugin_info(
      "ub", {COMM_PROTOCOL_UBC_TP, COMM_PROTOCOL_UB_CTP, SPARSEL_NET_PROTOCOL_UB});
  return &kInfo;
}

const char* SparselNetPluginGetObstacle(const EndpointDesc* desc) {
  return sparsel::net::obstacle(desc, [] { sparsel::net::ub_devices(); });
}

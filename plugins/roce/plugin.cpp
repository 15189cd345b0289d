// The RoCE plugin, on libibverbs. It has run on Soft-RoCE, and not on a real NIC.
#include <cstdlib>

#include "common/endpoint.h"
#include "roce/queue_pair.h"

namespace sparsel::net {
namespace {

class RoceEndpoint final : public Endpoint {
 public:
  explicit RoceEndpoint(const EndpointDesc& desc)
      : Endpoint(desc), port_(Port::with_address(address())) {}

  std::unique_ptr<Transport> open(Connection connection, const HcommChannelDesc& desc,
                                  Completions& completions) override {
    return std::make_unique<QueuePairTransport>(port_, std::move(connection), desc, completions);
  }

 protected:
  Pin pin(const CommMem& memory) override {
    const verbs::Library& ibv = verbs::library();
    const int access = verbs::kLocalWrite | verbs::kRemoteWrite | verbs::kRemoteRead;
    const auto region = own(ibv.reg_mr(port_.domain.get(), memory.addr, memory.size, access),
                            ibv.dereg_mr, "ibv_reg_mr", port_.domain);
    return {region->rkey, region->lkey, region};
  }

 private:
  Port port_;
};

}  // namespace

std::unique_ptr<Endpoint> make_endpoint(const EndpointDesc& desc) try {
  return std::make_unique<RoceEndpoint>(desc);
} catch (const Error& error) {
  // Most hosts have no device, which is news only to someone who chose the plugins.
  if (error.result() == HCCL_E_UNAVAIL && std::getenv("SPARSEL_NET_PROTOCOL") != nullptr) {
    log("roce: ", error.what());
  }
  throw;
}

}  // namespace sparsel::net

const HcommNicPluginInfo* HcommNicPluginGetInfo() {
  static constexpr auto kInfo =
      sparsel::net::plugin_info("roce", {COMM_PROTOCOL_ROCE, SPARSEL_NET_PROTOCOL_ROCE});
  return &kInfo;
}

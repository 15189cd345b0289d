// The RoCE plugin, on libibverbs. It has run on Soft-RoCE, and not on a real NIC.
#include "common/endpoint.h"
#include "roce/queue_pair.h"

namespace sparsel::net {
namespace {

class RoceEndpoint final : public Endpoint {
 public:
  explicit RoceEndpoint(const EndpointDesc& desc)
      : Endpoint(desc),
        tuning_(Tuning::from_environment()),
        port_(Port::with_address(address(), tuning_.gid_index)) {}

  std::unique_ptr<Transport> open(Connection connection, const HcommChannelDesc& desc,
                                  Completions& completions) override {
    return std::make_unique<QueuePairTransport>(port_, std::move(connection),
                                                tuning_.for_channel(desc), completions);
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
  Tuning tuning_;
  Port port_;
};

}  // namespace

std::unique_ptr<Endpoint> make_endpoint(const EndpointDesc& desc) {
  return std::make_unique<RoceEndpoint>(desc);
}

}  // namespace sparsel::net

const HcommNicPluginInfo* HcommNicPluginGetInfo() {
  static constexpr auto kInfo =
      sparsel::net::plugin_info("roce", {COMM_PROTOCOL_ROCE, SPARSEL_NET_PROTOCOL_ROCE});
  return &kInfo;
}

const char* SparselNetPluginGetObstacle(const EndpointDesc* desc) {
  return sparsel::net::obstacle(desc, [] {
    sparsel::net::Tuning::from_environment();
    sparsel::net::open_rdma_devices();
  });
}

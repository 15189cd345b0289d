#pragma once

#include "common/rdma.h"
#include "ub/device.h"

namespace sparsel::net {

/// A channel as one jetty, which is UB's queue pair.
class JettyTransport final : public RdmaTransport {
 public:
  JettyTransport(const UbDevice& device, Connection connection, const HcommChannelDesc& desc,
                 Completions& completions);

 private:
  struct Address;

  void create_queues(uint32_t sends, uint32_t receives, uint32_t token);
  void require_same_kind(const Address& theirs) const;
  void connect(const Connection& connection, Address theirs);
  void post_receive();
  urma::Range scratch(uint32_t bytes) const;
  urma::Segment* imported(const Region& region);

  void submit(const Transfer& transfer, const Piece& piece) override;
  void close() override;
  void collect() override;
  void acknowledge_event() override;

  UbDevice device_;
  /// A bare notification writes one byte of it, since a device may refuse a write of nothing.
  Pages scratch_;
  Pin scratch_pin_;
  Region peer_scratch_{};

  std::shared_ptr<urma::EventChannel> events_;
  std::shared_ptr<urma::CompletionQueue> queue_;
  std::shared_ptr<urma::ReceiveQueue> receives_;
  std::shared_ptr<urma::Jetty> jetty_;
  std::shared_ptr<urma::TargetJetty> target_;
  std::vector<std::pair<Region, std::shared_ptr<urma::Segment>>> imports_;
};

}  // namespace sparsel::net

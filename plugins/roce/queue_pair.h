#pragma once

#include "common/rdma.h"
#include "roce/port.h"
#include "roce/tuning.h"

namespace sparsel::net {

/// A channel as one reliable queue pair.
class QueuePairTransport final : public RdmaTransport {
 public:
  QueuePairTransport(const Port& port, Connection connection, const Tuning& tuning,
                     Completions& completions);

 private:
  struct Address;

  void connect(const Port& port, const Address& ours, const Address& theirs, const Tuning& tuning);
  void post_receive();

  void submit(const Transfer& transfer, const Piece& piece) override;
  void close() override { pair_.reset(); }
  void collect() override;
  void acknowledge_event() override;

  std::shared_ptr<verbs::CompletionChannel> events_;
  std::shared_ptr<verbs::CompletionQueue> queue_;
  std::shared_ptr<verbs::QueuePair> pair_;
};

}  // namespace sparsel::net

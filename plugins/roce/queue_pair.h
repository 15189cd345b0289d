#pragma once

#include <atomic>

#include "common/connection.h"
#include "common/transport.h"
#include "roce/port.h"

namespace sparsel::net {

/// A channel as one reliable queue pair. A notification is a write with its index as immediate
/// data. The handshake's socket stays open, since a device does not notice that an idle peer has
/// died.
class QueuePairTransport final : public Transport {
 public:
  QueuePairTransport(const Port& port, Connection connection, const HcommChannelDesc& desc,
                     Completions& completions);

  void post(const Transfer& transfer) override;
  void serve(const Event& stop) override;

 private:
  struct Address;

  void connect(const Port& port, const Address& ours, const Address& theirs,
               const HcommChannelDesc& desc);
  void post_piece(const Transfer& transfer, uint64_t offset, uint64_t bytes);
  void post_receive();
  void drain();

  Completions& completions_;
  Descriptor socket_;
  std::shared_ptr<verbs::CompletionChannel> events_;
  std::shared_ptr<verbs::CompletionQueue> queue_;
  std::shared_ptr<verbs::QueuePair> pair_;
  uint64_t piece_bytes_;
  bool follows_read_ = false;

  std::mutex mutex_;
  std::condition_variable has_room_;
  size_t pieces_ = 0;  ///< Posted and not complete.
  bool has_ended_ = false;
};

}  // namespace sparsel::net

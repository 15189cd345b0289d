// The handshake that every channel and stream starts with, and the thread that it runs on.
#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "common/endpoint.h"

namespace sparsel::net {

/// Declare it last in its owner, so that its thread ends before the other members do.
class Session {
 public:
  /// The two ends must agree on these.
  struct Terms {
    CommProtocol protocol;
    uint32_t notify_count;
    uint32_t is_stream;

    bool operator==(const Terms&) const = default;
  };

  Session(Endpoint& endpoint, const HcommChannelDesc& desc, bool is_stream);
  ~Session();

  /// Meets the peer and calls `open`, which makes the status READY, and then `serve`.
  void start(std::function<void(Connection)> open, std::function<void(const Event& stop)> serve);

  int32_t status() const { return status_; }

 private:
  Connection accept(Deadline deadline);
  Connection connect(Deadline deadline);
  void check(const Terms& theirs) const;

  Terms terms_;
  Greeting greeting_;
  SocketAddress server_;
  std::shared_ptr<Appointment> appointment_;  ///< Only the server has one.
  std::atomic<int32_t> status_ = HCOMM_CHANNEL_STATUS_CONNECTING;
  Event stop_;
  std::thread thread_;
};

/// The table of a channel or a stream, with the three operations that they share.
template <class Owner>
constexpr HcommNicChannelOps session_ops() {
  HcommNicChannelOps ops{};
  ops.header = {HCOMM_NIC_CHANNEL_OPS_VERSION, HCOMM_NIC_CHANNEL_OPS_MAGIC_WORD, sizeof ops, 0};
  ops.init = [](void* owner) { return guarded([&] { static_cast<Owner*>(owner)->start(); }); };
  ops.destroy = [](void* owner) { return guarded([&] { delete static_cast<Owner*>(owner); }); };
  ops.getStatus = [](void* owner, int32_t* status) {
    return guarded([&] {
      require_pointers(status);
      *status = static_cast<Owner*>(owner)->status();
    });
  };
  return ops;
}

}  // namespace sparsel::net

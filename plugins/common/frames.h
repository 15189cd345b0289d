// One-sided operations as frames on a pipe, for plugins whose hardware has none.
#pragma once

#include <deque>
#include <vector>

#include "common/registry.h"
#include "common/transport.h"
#include "net/support/pipe.h"

namespace sparsel::net {

/// Each request is answered, in order. A write and the answer to a read carry `bytes` of payload,
/// which goes straight to its place: nothing is allocated on a peer's word.
struct Frame {
  enum Kind : uint8_t { kWrite = 1, kRead, kAnswer };

  uint32_t kind = 0;
  uint32_t notify = kNoNotify;
  uint64_t key = 0;
  uint64_t address = 0;
  uint64_t bytes = 0;
};

/// Both ends of the protocol. It neither blocks nor has a thread.
class Framer {
 public:
  Framer(Pipe& pipe, const Registry& registry, Completions& completions)
      : pipe_(pipe), registry_(registry), completions_(completions) {}

  void request(const Transfer& transfer);

  /// Moves some bytes each way, and returns whether any moved. Throws if the peer is gone or sent a
  /// bad frame.
  bool step();

  bool wants_to_send() const { return !outgoing_.empty() && !peer_is_deaf_; }

 private:
  struct Outgoing {
    Frame frame;
    uint64_t source;  ///< Of a write's payload. That of an answer is looked up by the frame's key.
  };

  bool send_some();
  bool receive_some();
  void check_header() const;
  size_t receive_payload(uint64_t done);
  void finish_frame();

  Pipe& pipe_;
  const Registry& registry_;
  Completions& completions_;

  std::deque<Outgoing> outgoing_;
  uint64_t sent_ = 0;  ///< Of the first outgoing frame.
  size_t answers_owed_ = 0;
  bool peer_is_deaf_ = false;

  std::deque<Transfer> unanswered_;
  size_t requests_sent_ = 0;  ///< How many of the unanswered have left in full.

  Frame incoming_;
  uint64_t received_ = 0;  ///< Of the incoming frame.
  std::vector<uint32_t> notifications_;
};

}  // namespace sparsel::net

// Moves one collective's bytes between this rank and all the others, on the caller's thread.
//
// An algorithm queues sends and receives, which never blocks, and each pipe works through its
// queues in order while the algorithm waits for something. So algorithms read as straight code, and
// no full pipe can deadlock them.
#pragma once

#include <deque>

#include "net/group/health.h"
#include "net/group/signature.h"
#include "net/support/pipe.h"
#include "sparsel/collectives.h"
#include "sparsel/function_ref.h"

namespace sparsel::net {

class Exchange {
 public:
  /// `is_crowded`: other threads of the job need this core, so spinning would hold them up.
  Exchange(int rank, std::vector<std::unique_ptr<Pipe>> pipes, Health& health, bool is_crowded);

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(links_.size()); }

  /// The other ranks, from the next one on, so that not all start with the same.
  const std::vector<int>& peers() const { return peers_; }

  /// Starts a call. Nothing is received or copied until every peer's signature matches.
  void begin(FunctionRef<Signature(int peer)> signature_for, std::chrono::milliseconds timeout);

  void send(int peer, Input data);
  void receive(int peer, Output data);

  /// A copy within this rank, made while there is nothing else to do. One for each call.
  void copy(Input from, Output to);

  /// Waits for the queued receives and for each peer's next `own.size()` bytes, which stay in its
  /// pipe if they can. Calls `use` with all the ranks' bytes in order.
  void borrow(Input own, FunctionRef<void(std::span<const std::byte* const>)> use);

  /// Waits until the queues are empty.
  void finish();

 private:
  struct Link {
    std::unique_ptr<Pipe> pipe;
    Signature ours;
    Signature theirs;
    size_t signature_bytes = 0;  ///< Of theirs, so far.
    std::deque<Input> outgoing;
    std::deque<Output> incoming;
    size_t to_lend = 0;  ///< What `borrow` still waits for from a pipe that lends.
    std::vector<std::byte> staging;

    size_t awaited_bytes() const;
    bool is_sending() const { return !outgoing.empty() || !pipe->flushed(); }
  };

  void wait_until(FunctionRef<bool()> condition);
  bool progress();
  bool send_some(Link& link);
  bool receive_some(int peer);
  bool copy_some();
  void sleep(Clock::time_point idle_since);

  int rank_;
  std::vector<int> peers_;
  std::vector<Link> links_;
  Health& health_;
  bool is_crowded_;
  std::chrono::milliseconds timeout_{};
  size_t signatures_missing_ = 0;
  Input copy_from_;
  Output copy_to_;
  std::vector<const std::byte*> borrowed_;
};

}  // namespace sparsel::net

// What a group knows about its peers and itself, shared by its threads.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "net/support/posix.h"

namespace sparsel::net {

inline constexpr int kMaxRanks = 128;

class Health {
 public:
  /// A peer that leaves says goodbye. One that is lost was killed, or ended without closing.
  enum class Presence : uint8_t { kHere, kLeft, kLost };

  static constexpr std::chrono::milliseconds kTimeBetweenChecks{100};

  Health(int size, std::function<void()> while_waiting)
      : peers_(size, Presence::kHere), while_waiting_(std::move(while_waiting)) {}

  /// Lets the program end a long wait.
  void keep_waiting() const {
    if (while_waiting_) while_waiting_();
  }

  /// The first reason stands.
  void fail(const std::string& reason);
  /// Fails, and throws the reason that stands.
  [[noreturn]] void raise(const std::string& reason);
  bool failed() const { return failed_; }
  void check() const;
  std::string reason() const;
  pollfd on_failure() const { return failure_.readable(); }

  void mark(int peer, Presence presence);
  Presence presence(int peer) const;
  std::vector<int> lost() const;

  /// Waits briefly for word from a peer whose pipe has closed, as it may have given a reason.
  void await_word(int peer);

  /// Why work with `peer` cannot go on. Names the lost ranks, who are the cause if there are any.
  std::string absence(int peer) const;

 private:
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Presence> peers_;
  std::function<void()> while_waiting_;
  std::string reason_;
  std::atomic<bool> failed_ = false;
  Event failure_;
};

/// "rank 1", or "ranks 1, 3".
std::string name_ranks(const std::vector<int>& ranks);

std::string timeout_message(std::chrono::milliseconds timeout, const std::string& awaited);

}  // namespace sparsel::net

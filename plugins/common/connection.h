#pragma once

#include <span>

#include "net/support/address.h"
#include "net/support/posix.h"

namespace sparsel::net {

/// A socket that neither blocks nor survives exec.
Descriptor open_socket(int family);

/// A socket while a channel is being set up. Its calls wait, and throw once the deadline has passed
/// or `stop` is set.
struct Connection {
  Descriptor socket;
  bool is_server;
  const Event* stop;
  Deadline deadline;

  void wait(pollfd until) const;
  void send(std::span<const std::byte> bytes) const;
  void receive(std::span<std::byte> bytes) const;

  /// Sends `ours` and fills `theirs`. The two sides take turns, so the sizes do not matter.
  void trade(std::span<const std::byte> ours, std::span<std::byte> theirs) const;

  template <class T>
  T trade(const T& ours) const {
    T theirs{};
    trade(std::as_bytes(std::span(&ours, 1)), std::as_writable_bytes(std::span(&theirs, 1)));
    return theirs;
  }
};

}  // namespace sparsel::net

#pragma once

#include <poll.h>
#include <sys/uio.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <optional>
#include <span>

#include "net/support/error.h"

namespace sparsel::net {

/// An ordered stream of bytes to one peer and back: sparsel/net/stream.h in C++, where the
/// contract is. Errors are thrown. One thread at a time may use a pipe.
class Pipe {
 public:
  virtual ~Pipe() = default;

  virtual size_t send(std::span<const iovec> parts) = 0;
  virtual size_t receive(std::span<std::byte> into) = 0;

  /// What to poll, or nothing if there is no need to wait.
  virtual std::optional<pollfd> arm(size_t readable, bool writable) = 0;

  /// Whether all that was taken would arrive even if this process ended now.
  virtual bool flushed() { return true; }

  /// Whether `peek` and `consume` work.
  virtual bool lends() const { return false; }
  virtual const std::byte* peek(size_t /*bytes*/) { return nullptr; }
  virtual void consume(size_t /*bytes*/) {}
};

inline iovec part_of(const void* data, size_t bytes) { return {const_cast<void*>(data), bytes}; }

/// Copies the start of `parts` into `room`, and returns how much that was.
inline size_t gather_into(std::span<std::byte> room, std::span<const iovec> parts) {
  size_t filled = 0;
  for (const iovec& part : parts) {
    const size_t bytes = std::min(part.iov_len, room.size() - filled);
    if (bytes > 0) std::memcpy(room.data() + filled, part.iov_base, bytes);
    filled += bytes;
  }
  return filled;
}

[[noreturn]] inline void fail_closed() { throw Error(HCCL_E_NETWORK, "the peer is gone"); }

}  // namespace sparsel::net

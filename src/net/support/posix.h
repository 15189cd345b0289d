// Owners of operating system resources.
#pragma once

#include <poll.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace sparsel::net {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;

inline constexpr Deadline kNever = Deadline::max();

/// A file descriptor that forked children lose. A child that kept a socket open, as a data loader's
/// worker would, hides its parent's death from the peer.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number);
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  pollfd readable() const { return {number_, POLLIN, 0}; }
  pollfd writable() const { return {number_, POLLOUT, 0}; }

 private:
  int number_ = -1;
};

/// A flag that can be polled beside sockets.
class Event {
 public:
  Event();

  void set() const;
  /// Returns whether it was set.
  bool clear() const;
  pollfd readable() const { return descriptor_.readable(); }

 private:
  Descriptor descriptor_;
};

/// Zeroed pages that a forked child does not get, so a device never sees them copied on write.
class Pages {
 public:
  explicit Pages(size_t bytes);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  std::byte* data_;
  size_t size_;
};

/// Sleeps until one of `waits` is ready. Returns false at the deadline.
bool wait_for_any(std::span<pollfd> waits, Deadline deadline = kNever);

/// Whether the call that has just failed only found nothing to do.
bool would_block();

/// 64 bits that cannot be guessed.
uint64_t random_bits();

}  // namespace sparsel::net

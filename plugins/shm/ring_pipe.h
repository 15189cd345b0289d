#pragma once

#include <atomic>
#include <memory>

#include "net/support/pipe.h"
#include "net/support/posix.h"

namespace sparsel::net {

/// A pipe of two rings in a memory file that both processes map. A Unix socket wakes a side that
/// sleeps, and closes when the peer dies. Neither process touches the other's own memory.
class RingPipe final : public Pipe {
 public:
  /// The memory file for a new pipe. It has no name, so it goes when the processes do.
  static Descriptor create_file();

  RingPipe(Descriptor socket, const Descriptor& file, bool is_server);

  size_t send(std::span<const iovec> parts) override;
  size_t receive(std::span<std::byte> into) override;
  std::optional<pollfd> arm(size_t readable, bool writable) override;

  bool lends() const override { return true; }
  const std::byte* peek(size_t bytes) override;
  void consume(size_t bytes) override;

 private:
  /// What one side tells the other. Each word has a pair of cache lines, as they travel in pairs.
  struct Side {
    alignas(128) std::atomic<uint64_t> written;
    alignas(128) std::atomic<uint64_t> read;
    alignas(128) std::atomic<uint32_t> sleeps_for;
  };

  /// These look at the peer's counter only if what they knew is less than `wanted`.
  size_t unread(size_t wanted);
  size_t room(size_t wanted);
  void wake_peer(uint32_t reason);

  Descriptor socket_;
  Pages pages_;
  Side* ours_;
  Side* theirs_;
  std::byte* outgoing_;
  std::byte* incoming_;
  uint64_t written_ = 0;
  uint64_t read_ = 0;
  uint64_t written_by_peer_ = 0;
  uint64_t read_by_peer_ = 0;
  bool peer_is_gone_ = false;
};

}  // namespace sparsel::net

// A pipe made of nothing but writes, notifications and fences, for any plugin.
//
// Those calls block, cannot wait for several channels, and allow one thread on a channel. So each
// direction has a channel and a thread of its own. The sender writes slots in turn, each with a
// notification, and the receiver notifies back for each slot that is free again. There is only one
// notify index, since some plugins want indices awaited in the order of their arrival.
#pragma once

#include <array>

#include "net/group/attachment.h"
#include "net/support/pipe.h"

namespace sparsel::net {

/// One end's registered memory.
struct PipeMemory {
  struct Slot {
    uint64_t bytes;
    std::array<std::byte, 128 << 10> data;
  };
  static constexpr size_t kSlots = 4;

  std::array<Slot, kSlots> outgoing;
  std::array<Slot, kSlots> incoming;
  uint64_t own_pulse;
  uint64_t peer_pulse;
};

/// `theirs` is the address of the peer's PipeMemory, in the peer. Both channels must be ready.
std::unique_ptr<Pipe> make_channel_pipe(std::unique_ptr<OwnedChannel> outgoing,
                                        std::unique_ptr<OwnedChannel> incoming, PipeMemory& ours,
                                        uint64_t theirs);

}  // namespace sparsel::net

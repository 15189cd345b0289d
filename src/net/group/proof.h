// A short exchange, which shows that channels carry data. Their handshake does not: it goes over
// TCP, and a fabric may pass that and drop RDMA.
#pragma once

#include <atomic>
#include <span>
#include <string>

#include "net/group/channel_pipe.h"

namespace sparsel::net {

/// What one pipe is to be made of.
struct Lane {
  ChannelHandle outgoing;
  ChannelHandle incoming;
  PipeMemory* ours;
  uint64_t theirs;
};

/// Both ends call it at the same time. Returns what went wrong, or nothing if the lanes are fit for
/// use, as they were before. It takes up to a second to stop.
std::string fault_of(std::span<const Lane> lanes, std::chrono::seconds patience,
                     const std::atomic<bool>& stop);

}  // namespace sparsel::net

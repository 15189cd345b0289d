// The way to one peer over one plugin, from its channels to its pipes.
#pragma once

#include "net/group/proof.h"

namespace sparsel::net {

/// An endpoint that a rank has opened.
struct Offer {
  CommProtocol protocol;
  CommAddr address;
  uint32_t port;
  bool has_streams;
  std::array<char, 63> title;  ///< Other ranks may not have the plugin.
};

inline bool both_have_streams(const Offer& a, const Offer& b) {
  return a.has_streams && b.has_streams;
}

struct Route {
  static constexpr int kLanes = 2;  // One for collectives and one for messages.

  bool has_streams() const { return both_have_streams(ours, theirs); }
  const std::string& title() const { return attachment->plugin().title(); }
  std::string describe() const;

  /// For each lane a stream, or else an outgoing and an incoming channel. Throws.
  void open_channels(int rank, const std::string& secret);
  /// The worst of its channels'.
  int32_t status() const;
  /// Only without streams.
  std::string prove(std::chrono::seconds patience, const std::atomic<bool>& stop) const;
  std::unique_ptr<Pipe> take_pipe(int lane);

  int peer;
  Offer ours;
  Offer theirs;
  std::shared_ptr<Attachment> attachment;
  std::vector<std::unique_ptr<OwnedChannel>> channels;
  // Unless it has streams, one PipeMemory for each lane, here and in the peer.
  std::shared_ptr<Arena> arena = nullptr;
  PipeMemory* memory = nullptr;
  uint64_t their_memory = 0;
};

}  // namespace sparsel::net

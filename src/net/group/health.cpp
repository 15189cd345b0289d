#include "net/group/health.h"

#include "net/support/error.h"
#include "sparsel/collectives.h"

namespace sparsel::net {

void Health::fail(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  if (failed_) return;
  reason_ = reason;
  failed_ = true;
  failure_.set();
  changed_.notify_all();
}

void Health::raise(const std::string& reason) {
  fail(reason);
  throw GroupError(this->reason());
}

void Health::check() const {
  if (failed_) throw GroupError(reason());
}

std::string Health::reason() const {
  const std::lock_guard lock(mutex_);
  return reason_;
}

void Health::mark(int peer, Presence presence) {
  const std::lock_guard lock(mutex_);
  if (peers_[peer] == Presence::kHere) peers_[peer] = presence;
  changed_.notify_all();
}

Health::Presence Health::presence(int peer) const {
  const std::lock_guard lock(mutex_);
  return peers_[peer];
}

std::vector<int> Health::lost() const {
  const std::lock_guard lock(mutex_);
  std::vector<int> ranks;
  for (int peer = 0; peer < std::ssize(peers_); ++peer) {
    if (peers_[peer] == Presence::kLost) ranks.push_back(peer);
  }
  return ranks;
}

void Health::await_word(int peer) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::milliseconds(200),
                    [&] { return failed_ || peers_[peer] != Presence::kHere; });
}

std::string Health::absence(int peer) const {
  const std::vector<int> ranks = lost();
  if (ranks.empty() && presence(peer) == Presence::kLeft) {
    return text("rank ", peer, " has left the group");
  }
  return text("lost the connection to ", name_ranks(ranks.empty() ? std::vector{peer} : ranks));
}

std::string name_ranks(const std::vector<int>& ranks) {
  std::string names = ranks.size() == 1 ? "rank " : "ranks ";
  for (const int rank : ranks) names += text(rank == ranks.front() ? "" : ", ", rank);
  return names;
}

std::string timeout_message(std::chrono::milliseconds timeout, const std::string& awaited) {
  return text("timed out after ", timeout.count(), " ms of waiting for ", awaited,
              "; raise the timeout if that is only slowness");
}

}  // namespace sparsel::net

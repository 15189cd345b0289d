#include "net/group/exchange.h"

#include <algorithm>
#include <array>
#include <thread>

#include "net/support/copy.h"
#include "net/support/envelope.h"

namespace sparsel::net {
namespace {

using namespace std::chrono_literals;

// An idle rank spins, then offers its core to others, then sleeps. Waking costs about 50 us.
constexpr auto kTimeToSpin = 20us;
constexpr auto kTimeToYield = 300us;

/// A lost peer may have finished this call and ended without closing. Then the others' bytes are on
/// their way, and this is time enough for them.
constexpr auto kPatienceAfterLoss = 700ms;

constexpr size_t kCopyStepBytes = 128 << 10;

}  // namespace

size_t Exchange::Link::awaited_bytes() const {
  return signature_bytes < sizeof theirs || !incoming.empty() ? 1 : to_lend;
}

Exchange::Exchange(int rank, std::vector<std::unique_ptr<Pipe>> pipes, Health& health,
                   bool is_crowded)
    : rank_(rank),
      links_(pipes.size()),
      health_(health),
      is_crowded_(is_crowded),
      borrowed_(pipes.size()) {
  for (int distance = 1; distance < size(); ++distance) {
    const int peer = (rank + distance) % size();
    peers_.push_back(peer);
    links_[peer].pipe = std::move(pipes[peer]);
  }
}

void Exchange::begin(FunctionRef<Signature(int peer)> signature_for,
                     std::chrono::milliseconds timeout) {
  health_.check();
  timeout_ = timeout;
  signatures_missing_ = peers_.size();
  for (const int peer : peers_) {
    Link& link = links_[peer];
    link.ours = signature_for(peer);
    link.signature_bytes = 0;
    send(peer, std::as_bytes(std::span(&link.ours, 1)));
  }
}

void Exchange::send(int peer, Input data) {
  if (!data.empty()) links_[peer].outgoing.push_back(data);
}

void Exchange::receive(int peer, Output data) {
  if (!data.empty()) links_[peer].incoming.push_back(data);
}

void Exchange::copy(Input from, Output to) {
  if (from.data() == to.data()) return;
  copy_from_ = from;
  copy_to_ = to;
}

void Exchange::borrow(Input own, FunctionRef<void(std::span<const std::byte* const>)> use) {
  borrowed_[rank_] = own.data();
  for (const int peer : peers_) {
    Link& link = links_[peer];
    if (link.pipe->lends()) {
      link.to_lend = own.size();
    } else {
      if (link.staging.size() < own.size()) link.staging.resize(own.size());
      borrowed_[peer] = link.staging.data();
      receive(peer, {link.staging.data(), own.size()});
    }
  }
  wait_until([&] {
    return std::all_of(peers_.begin(), peers_.end(),
                       [&](int peer) { return links_[peer].awaited_bytes() == 0; });
  });
  use(borrowed_);
  for (const int peer : peers_) {
    if (links_[peer].pipe->lends()) links_[peer].pipe->consume(own.size());
  }
}

void Exchange::finish() {
  wait_until([&] {
    return copy_from_.empty() && std::none_of(peers_.begin(), peers_.end(), [&](int peer) {
             return links_[peer].awaited_bytes() > 0 || links_[peer].is_sending();
           });
  });
}

void Exchange::wait_until(FunctionRef<bool()> condition) {
  std::optional<Clock::time_point> idle_since;
  while (!condition()) {
    if (progress() || copy_some()) {
      idle_since.reset();
      continue;
    }
    const auto now = Clock::now();
    if (!idle_since) idle_since = now;
    if (now - *idle_since >= kTimeToYield) {
      sleep(*idle_since);
    } else if (is_crowded_ || now - *idle_since >= kTimeToSpin) {
      std::this_thread::yield();
    }
  }
}

bool Exchange::progress() {
  bool moved = false;
  int current = 0;
  try {
    for (const int peer : peers_) moved |= send_some(links_[current = peer]);
    for (const int peer : peers_) moved |= receive_some(current = peer);
  } catch (const Error&) {
    health_.await_word(current);
    health_.raise(health_.absence(current));
  }
  return moved;
}

bool Exchange::send_some(Link& link) {
  if (link.outgoing.empty()) return false;
  std::array<iovec, 4> parts;
  const size_t count = std::min(parts.size(), link.outgoing.size());
  for (size_t i = 0; i < count; ++i) {
    parts[i] = part_of(link.outgoing[i].data(), link.outgoing[i].size());
  }
  const size_t taken = link.pipe->send({parts.data(), count});
  for (size_t left = taken; left > 0;) {
    Input& first = link.outgoing.front();
    const size_t bytes = std::min(left, first.size());
    first = first.subspan(bytes);
    left -= bytes;
    if (first.empty()) link.outgoing.pop_front();
  }
  return taken > 0;
}

bool Exchange::receive_some(int peer) {
  Link& link = links_[peer];
  if (link.signature_bytes < sizeof(Signature)) {
    const size_t received = receive_header(*link.pipe, link.theirs, link.signature_bytes);
    link.signature_bytes += received;
    if (link.signature_bytes == sizeof(Signature)) {
      if (!agree(link.ours, link.theirs)) {
        health_.raise(disagreement(rank_, link.ours, peer, link.theirs));
      }
      --signatures_missing_;
    }
    return received > 0;
  }
  if (signatures_missing_ > 0) return false;
  if (!link.incoming.empty()) {
    Output& first = link.incoming.front();
    const size_t received = link.pipe->receive(first);
    first = first.subspan(received);
    if (first.empty()) link.incoming.pop_front();
    return received > 0;
  }
  if (link.to_lend == 0) return false;
  borrowed_[peer] = link.pipe->peek(link.to_lend);
  if (borrowed_[peer] != nullptr) link.to_lend = 0;
  return link.to_lend == 0;
}

bool Exchange::copy_some() {
  if (copy_from_.empty() || signatures_missing_ > 0) return false;
  const size_t bytes = std::min(copy_from_.size(), kCopyStepBytes);
  copy_piece(copy_to_, copy_from_.first(bytes));
  copy_from_ = copy_from_.subspan(bytes);
  copy_to_ = copy_to_.subspan(bytes);
  return true;
}

void Exchange::sleep(Clock::time_point idle_since) {
  health_.check();
  std::vector<int> awaited;
  std::vector waits{health_.on_failure()};
  bool is_ready = false;
  for (const int peer : peers_) {
    const Link& link = links_[peer];
    // A peer that is here is not to blame, nor read from, while another's signature is missing.
    const bool is_early = signatures_missing_ > 0 && link.signature_bytes == sizeof(Signature);
    const size_t readable = is_early ? 0 : link.awaited_bytes();
    const bool writable = link.is_sending();
    if (readable == 0 && !writable) continue;
    if (!is_early) awaited.push_back(peer);
    const std::optional<pollfd> wait = link.pipe->arm(readable, writable);
    is_ready |= !wait;
    if (wait) waits.push_back(*wait);
  }
  if (is_ready || awaited.empty()) return;

  const auto now = Clock::now();
  if (now - idle_since >= timeout_) health_.raise(timeout_message(timeout_, name_ranks(awaited)));
  if (now - idle_since >= kPatienceAfterLoss) {
    if (const auto lost = health_.lost(); !lost.empty()) health_.raise(health_.absence(lost[0]));
  }
  const Deadline next = std::min<Deadline>(now + Health::kTimeBetweenChecks, idle_since + timeout_);
  if (!wait_for_any(waits, next)) health_.keep_waiting();
}

}  // namespace sparsel::net

#include "net/group/mailbox.h"

#include <algorithm>

#include "net/support/envelope.h"

namespace sparsel::net {
namespace {

using namespace std::chrono_literals;

/// How much of a peer's we keep before a receive is posted. Beyond it, the peer's sends wait.
constexpr size_t kMaxUnclaimedBytes = 64 << 20;
/// Storage grows by this much as bytes arrive, never on the word of a label.
constexpr size_t kGrowthBytes = 256 << 10;
constexpr size_t kMaxReasonBytes = 1024;
constexpr auto kTimeToLeave = 1s;

bool matches(const Message& receive, int sender, const Label& sent) {
  return sent.kind == Label::kData && receive.label.tag == sent.tag &&
         (receive.peer == sender || receive.peer == Group::kAnyRank);
}

std::shared_ptr<Message> make_message(Input data, int peer, int64_t tag, TypeName type) {
  auto message = std::make_shared<Message>();
  message->peer = peer;
  message->label = {Label::kData, tag, data.size(), type};
  message->data = const_cast<std::byte*>(data.data());
  return message;
}

std::shared_ptr<Message> make_note(Label::Kind kind, const std::string& words) {
  auto note = std::make_shared<Message>();
  const Input bytes =
      std::as_bytes(std::span(words.data(), std::min(words.size(), kMaxReasonBytes)));
  note->storage.assign(bytes.begin(), bytes.end());
  note->label = {kind, 0, bytes.size(), {}};
  note->data = note->storage.data();
  return note;
}

}  // namespace

Mailbox::Mailbox(std::vector<std::unique_ptr<Pipe>> pipes, Health& health) : health_(health) {
  for (int rank = 0; rank < std::ssize(pipes); ++rank) {
    Peer& peer = peers_.emplace_back();
    peer.rank = rank;
    peer.pipe = std::move(pipes[rank]);
  }
  thread_ = std::thread([this] { serve(); });
}

Mailbox::~Mailbox() {
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
  }
  has_work_.set();
  thread_.join();
}

std::shared_ptr<Message> Mailbox::send(Input data, int peer, int64_t tag, TypeName type) {
  auto message = make_message(data, peer, tag, type);
  const std::lock_guard lock(mutex_);
  health_.check();
  if (!peers_[peer].pipe) health_.raise(health_.absence(peer));
  peers_[peer].outgoing.push_back(message);
  send_some(peers_[peer]);
  if (!message->is_done) has_work_.set();
  return message;
}

std::shared_ptr<Message> Mailbox::receive(Output data, int peer, int64_t tag, TypeName type) {
  auto message = make_message(data, peer, tag, type);
  const std::lock_guard lock(mutex_);
  health_.check();
  const auto early = std::find_if(unclaimed_.begin(), unclaimed_.end(), [&](const auto& other) {
    return matches(*message, other->peer, other->label);
  });
  const bool all_heard = std::all_of(peers_.begin(), peers_.end(), [](const Peer& other) {
    return other.unclaimed_bytes < kMaxUnclaimedBytes;
  });
  if (early == unclaimed_.end()) {
    receives_.push_back(message);
    require_peers();
  } else {
    claim(message, **early);
    unclaimed_.erase(early);
  }
  if (!all_heard) has_work_.set();
  return message;
}

bool Mailbox::is_done(const Message& message) {
  const std::lock_guard lock(mutex_);
  return message.is_done || health_.failed();
}

int Mailbox::wait(const Message& message, std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  const auto is_over = [&] { return message.is_done || health_.failed(); };
  const auto progress = [&] {
    return message.peer == Group::kAnyRank ? 0 : peers_[message.peer].bytes_moved;
  };
  uint64_t before = progress();
  Deadline deadline = Clock::now() + timeout;
  while (!changed_.wait_for(lock, std::min(timeout, Health::kTimeBetweenChecks), is_over)) {
    if (const uint64_t moved = progress(); std::exchange(before, moved) != moved) {
      deadline = Clock::now() + timeout;
    } else if (Clock::now() >= deadline) {
      const bool from_any = message.peer == Group::kAnyRank;
      health_.raise(timeout_message(timeout, from_any ? "any rank" : name_ranks({message.peer})));
    }
    lock.unlock();
    health_.keep_waiting();
    lock.lock();
  }
  if (!message.is_done) health_.check();
  return message.peer;
}

void Mailbox::serve() {
  std::unique_lock lock(mutex_);
  try {
    while (!is_closing_ && !health_.failed()) sleep(lock, step() ? Clock::now() : kNever);
  } catch (const std::exception& error) {
    health_.fail(error.what());
  }
  changed_.notify_all();
  guarded([&] { take_leave(lock); });
  for (Peer& peer : peers_) peer.pipe.reset();
}

bool Mailbox::step() {
  bool moved = false;
  for (Peer& peer : peers_) {
    if (!peer.pipe) continue;
    moved |= send_some(peer);
    try {
      moved |= listens_to(peer) && receive_some(peer);
    } catch (const Error&) {
      peer.pipe.reset();
      health_.mark(peer.rank, Health::Presence::kLost);
      for (const auto& message : peer.unflushed) message->is_done = true;
      changed_.notify_all();
      require_peers();
    }
  }
  return moved;
}

void Mailbox::sleep(std::unique_lock<std::mutex>& lock, Deadline deadline) {
  if (deadline <= Clock::now()) {  // Only let other threads in.
    lock.unlock();
    lock.lock();
    return;
  }
  std::vector waits{has_work_.readable()};
  if (!health_.failed()) waits.push_back(health_.on_failure());
  for (Peer& peer : peers_) {
    if (!peer.pipe) continue;
    const bool reads = listens_to(peer);
    const bool writes = !peer.is_deaf && !(peer.outgoing.empty() && peer.unflushed.empty());
    if (!reads && !writes) continue;
    const std::optional<pollfd> wait = peer.pipe->arm(reads ? 1 : 0, writes);
    if (!wait) return;
    waits.push_back(*wait);
  }
  if (health_.failed() && deadline == kNever) return;
  lock.unlock();
  guarded([&] { wait_for_any(waits, deadline); });
  has_work_.clear();
  lock.lock();
}

/// Tells each peer that we go, and why if it is for a failure. That ends their waits too.
void Mailbox::take_leave(std::unique_lock<std::mutex>& lock) {
  is_closing_ = true;
  const bool failed = health_.failed();
  for (Peer& peer : peers_) {
    if (failed) {
      if (peer.sent > 0) peer.pipe.reset();  // The rest of that message may be gone.
      peer.outgoing.clear();
    }
    peer.outgoing.push_back(make_note(failed ? Label::kGaveUp : Label::kGoodbye, health_.reason()));
  }
  for (const Deadline deadline = Clock::now() + kTimeToLeave; Clock::now() < deadline;) {
    bool moved = false;
    bool is_said = true;
    for (Peer& peer : peers_) {
      if (!peer.pipe) continue;
      moved |= send_some(peer);
      is_said &= peer.is_deaf || (peer.outgoing.empty() && peer.unflushed.empty());
    }
    if (is_said) return;
    if (!moved) sleep(lock, deadline);
  }
}

bool Mailbox::send_some(Peer& peer) {
  size_t moved = 0;
  if (!peer.outgoing.empty() && !peer.is_deaf) {
    const Message& message = *peer.outgoing.front();
    try {
      moved =
          send_message(*peer.pipe, message.label, {message.data, message.label.bytes}, peer.sent);
    } catch (const Error&) {
      peer.is_deaf = true;  // What it sent before it went is still to be read.
    }
    peer.bytes_moved += moved;
    peer.sent += moved;
    if (peer.sent == sizeof(Label) + message.label.bytes) {
      peer.unflushed.push_back(peer.outgoing.front());
      peer.outgoing.pop_front();
      peer.sent = 0;
    }
  }
  if (!peer.unflushed.empty() && peer.pipe->flushed()) {
    for (const auto& message : peer.unflushed) message->is_done = true;
    peer.unflushed.clear();
    changed_.notify_all();
  }
  return moved > 0;
}

bool Mailbox::listens_to(const Peer& peer) const {
  if (is_closing_) return false;
  if (peer.unclaimed_bytes < kMaxUnclaimedBytes || peer.is_deaf) return true;
  if (peer.incoming && !peer.incoming->is_unclaimed) return true;
  return std::any_of(receives_.begin(), receives_.end(), [&](const auto& receive) {
    return receive->peer == peer.rank || receive->peer == Group::kAnyRank;
  });
}

bool Mailbox::receive_some(Peer& peer) {
  size_t moved = 0;
  if (!peer.incoming) {
    moved = receive_header(*peer.pipe, peer.label, peer.received);
    peer.received += moved;
    if (peer.received == sizeof(Label)) open_incoming(peer);
  } else if (Message& message = *peer.incoming; message.is_unclaimed) {
    message.storage.resize(std::min(peer.received + kGrowthBytes, peer.label.bytes));
    moved = peer.pipe->receive(std::span(message.storage).subspan(peer.received));
    peer.received += moved;
    peer.unclaimed_bytes += moved;
  } else {
    moved = peer.pipe->receive({message.data + peer.received, peer.label.bytes - peer.received});
    peer.received += moved;
  }
  peer.bytes_moved += moved;
  if (peer.incoming && peer.received == peer.label.bytes) close_incoming(peer);
  return moved > 0;
}

void Mailbox::open_incoming(Peer& peer) {
  const Label& label = peer.label;
  const bool is_note = label.kind == Label::kGoodbye || label.kind == Label::kGaveUp;
  if (is_note ? label.bytes > kMaxReasonBytes : label.kind != Label::kData) {
    throw Error(HCCL_E_REMOTE, "a malformed label");
  }
  peer.received = 0;
  const auto receive = std::find_if(receives_.begin(), receives_.end(), [&](const auto& posted) {
    return matches(*posted, peer.rank, label);
  });
  if (receive != receives_.end()) {
    require_fit(**receive, peer.rank, label);
    peer.incoming = *receive;
    receives_.erase(receive);
  } else {
    peer.incoming = std::make_shared<Message>();
    peer.incoming->label = label;
    peer.incoming->is_unclaimed = true;
    if (!is_note) unclaimed_.push_back(peer.incoming);
  }
  peer.incoming->peer = peer.rank;
}

void Mailbox::close_incoming(Peer& peer) {
  const std::shared_ptr<Message> message = std::exchange(peer.incoming, nullptr);
  peer.received = 0;
  message->is_done = true;
  changed_.notify_all();
  if (peer.label.kind == Label::kGoodbye) health_.mark(peer.rank, Health::Presence::kLeft);
  if (peer.label.kind == Label::kGaveUp) {
    const std::string_view reason(reinterpret_cast<const char*>(message->storage.data()),
                                  message->storage.size());
    health_.raise(text("rank ", peer.rank, " gave up: ", reason));
  }
}

void Mailbox::claim(const std::shared_ptr<Message>& receive, Message& unclaimed) {
  Peer& peer = peers_[unclaimed.peer];
  require_fit(*receive, peer.rank, unclaimed.label);
  const size_t arrived = unclaimed.is_done ? unclaimed.label.bytes : peer.received;
  std::copy_n(unclaimed.storage.begin(), arrived, receive->data);
  peer.unclaimed_bytes -= arrived;
  receive->peer = peer.rank;
  receive->is_done = unclaimed.is_done;
  if (!unclaimed.is_done) {
    peer.incoming = receive;
    require_peers();
  }
}

void Mailbox::require_fit(const Message& receive, int sender, const Label& sent) {
  if (sent.bytes <= receive.label.bytes && sent.type == receive.label.type) return;
  health_.raise(text("ranks disagree: rank ", sender, " sent ", sent.bytes, " bytes of ",
                     sent.type.view(), " with tag ", sent.tag, ", to a receive of ",
                     receive.label.bytes, " bytes of ", receive.label.type.view()));
}

/// Fails the group if some work waits for a peer that is gone.
void Mailbox::require_peers() {
  for (const Peer& peer : peers_) {
    const Health::Presence presence = health_.presence(peer.rank);
    if (peer.pipe || presence == Health::Presence::kHere) continue;
    const bool anyone_stays = std::any_of(peers_.begin(), peers_.end(),
                                          [](const Peer& other) { return other.pipe != nullptr; });
    const bool is_awaited =
        std::any_of(receives_.begin(), receives_.end(), [&](const auto& posted) {
          if (posted->peer != Group::kAnyRank) return posted->peer == peer.rank;
          return presence == Health::Presence::kLost || !anyone_stays;
        });
    if (is_awaited || !peer.outgoing.empty() || (peer.incoming && !peer.incoming->is_unclaimed)) {
      health_.raise(health_.absence(peer.rank));
    }
  }
}

}  // namespace sparsel::net

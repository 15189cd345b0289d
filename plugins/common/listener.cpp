#include "common/listener.h"

#include <unistd.h>

#include <cstring>
#include <vector>

#include "net/support/error.h"

namespace sparsel::net {
namespace {

using namespace std::chrono_literals;

// A real peer that is dropped for either limit connects again.
constexpr size_t kMaxStrangers = 128;
constexpr auto kTimeToGreet = 5s;

struct Listeners {
  std::mutex mutex;
  std::list<std::pair<pid_t, std::weak_ptr<Listener>>> all;  // A forked child has none of them.
};

/// Takes the same time wherever the two differ.
bool same(const Greeting& a, const Greeting& b) {
  static_assert(sizeof a == sizeof a.magic + sizeof a.client + sizeof a.name);
  const auto left = std::as_bytes(std::span(&a, 1));
  const auto right = std::as_bytes(std::span(&b, 1));
  std::byte difference{};
  for (size_t i = 0; i < left.size(); ++i) difference |= left[i] ^ right[i];
  return difference == std::byte{};
}

Descriptor listen_at(const SocketAddress& address) {
  Descriptor socket = open_socket(address.storage.ss_family);
  const int on = 1;
  setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (bind(socket.get(), address.get(), address.size) == 0 &&
      listen(socket.get(), SOMAXCONN) == 0) {
    return socket;
  }
  if (errno != EADDRINUSE) fail_with_errno("cannot listen at the endpoint's address");
  return {};
}

}  // namespace

std::shared_ptr<Listener> Listener::at(const SocketAddress& address) {
  static auto* const kListeners = new Listeners;  // Threads may outlive main.
  const std::lock_guard lock(kListeners->mutex);
  std::erase_if(kListeners->all, [](const auto& entry) {
    return entry.first != getpid() || entry.second.expired();
  });
  for (const auto& entry : kListeners->all) {
    auto listener = entry.second.lock();
    if (listener && listener->address_.size == address.size &&
        std::memcmp(listener->address_.get(), address.get(), address.size) == 0) {
      return listener;
    }
  }
  Descriptor socket = listen_at(address);
  if (!socket) return nullptr;
  auto listener = std::make_shared<Listener>(address, std::move(socket));
  kListeners->all.emplace_back(getpid(), listener);
  return listener;
}

Listener::Listener(const SocketAddress& address, Descriptor socket)
    : address_(address),
      socket_(std::move(socket)),
      thread_([this] { guarded([this] { serve(); }); }) {}

Listener::~Listener() {
  stop_.set();
  thread_.join();
}

std::shared_ptr<Appointment> Listener::expect(const Greeting& greeting) {
  auto appointment = std::make_shared<Appointment>();
  appointment->expected = greeting;
  const std::lock_guard lock(mutex_);
  std::erase_if(appointments_, [](const auto& other) { return other.expired(); });
  appointments_.push_back(appointment);
  return appointment;
}

void Listener::serve() {
  std::list<Stranger> strangers;
  while (true) {
    std::vector waits{stop_.readable(), socket_.readable()};
    for (const Stranger& stranger : strangers) waits.push_back(stranger.socket.readable());
    wait_for_any(waits, strangers.empty() ? kNever : strangers.front().deadline);
    if (waits[0].revents != 0) return;
    if (waits[1].revents != 0) accept_one(strangers);
    strangers.remove_if([this](Stranger& stranger) { return hear(stranger); });
  }
}

void Listener::accept_one(std::list<Stranger>& strangers) {
  const int accepted = accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (accepted < 0) {
    // Out of descriptors, most likely. The connection stays in line, so do not spin on it.
    if (!would_block()) std::this_thread::sleep_for(10ms);
    return;
  }
  if (strangers.size() == kMaxStrangers) strangers.pop_front();
  strangers.push_back({Descriptor(accepted), Clock::now() + kTimeToGreet, {}});
}

bool Listener::hear(Stranger& stranger) {
  const auto rest =
      std::as_writable_bytes(std::span(&stranger.greeting, 1)).subspan(stranger.received);
  const ssize_t received = recv(stranger.socket.get(), rest.data(), rest.size(), 0);
  if (received == 0 || (received < 0 && !would_block())) return true;
  if (received > 0) stranger.received += received;
  if (stranger.received < sizeof(Greeting)) return Clock::now() >= stranger.deadline;
  admit(stranger);
  return true;
}

void Listener::admit(Stranger& stranger) {
  const std::lock_guard lock(mutex_);
  for (auto entry = appointments_.begin(); entry != appointments_.end(); ++entry) {
    const auto appointment = entry->lock();
    if (appointment && same(appointment->expected, stranger.greeting)) {
      const std::lock_guard handing_over(appointment->mutex);
      appointment->socket = std::move(stranger.socket);
      appointment->arrived.set();
      appointments_.erase(entry);
      return;
    }
  }
}

}  // namespace sparsel::net

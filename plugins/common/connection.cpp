#include "common/connection.h"

#include <array>

#include "net/support/pipe.h"

namespace sparsel::net {

Descriptor open_socket(int family) {
  return Descriptor(
      checked(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "socket"));
}

void Connection::wait(pollfd until) const {
  std::array waits{stop->readable(), until};
  if (!wait_for_any(waits, deadline)) throw Error(HCCL_E_TIMEOUT, "the peer did not answer");
  if (waits[0].revents != 0) throw Error(HCCL_E_UNAVAIL, "the channel was destroyed");
}

void Connection::send(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t sent = ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent >= 0) {
      bytes = bytes.subspan(sent);
    } else if (would_block()) {
      wait(socket.writable());
    } else {
      fail_closed();
    }
  }
}

void Connection::receive(std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t received = recv(socket.get(), bytes.data(), bytes.size(), 0);
    if (received > 0) {
      bytes = bytes.subspan(received);
    } else if (received < 0 && would_block()) {
      wait(socket.readable());
    } else {
      fail_closed();
    }
  }
}

void Connection::trade(std::span<const std::byte> ours, std::span<std::byte> theirs) const {
  if (is_server) send(ours);
  receive(theirs);
  if (!is_server) send(ours);
}

}  // namespace sparsel::net

// Messages of a fixed header and a body, moved through a pipe a piece at a time.
#pragma once

#include <array>
#include <span>

#include "net/support/pipe.h"

namespace sparsel::net {

/// Sends what it can of the message from byte `done` on, and returns how much that was.
template <class Header>
size_t send_message(Pipe& pipe, const Header& header, std::span<const std::byte> body,
                    size_t done) {
  const auto head = std::as_bytes(std::span(&header, 1)).subspan(std::min(done, sizeof header));
  body = body.subspan(done - std::min(done, sizeof header));
  return pipe.send(
      std::array{part_of(head.data(), head.size()), part_of(body.data(), body.size())});
}

/// Receives what it can of the header from byte `done` on, and returns how much that was.
template <class Header>
size_t receive_header(Pipe& pipe, Header& header, size_t done) {
  return pipe.receive(std::as_writable_bytes(std::span(&header, 1)).subspan(done));
}

}  // namespace sparsel::net

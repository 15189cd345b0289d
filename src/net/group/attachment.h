// Owners of the control API's handles.
#pragma once

#include <memory>

#include "net/handles.h"
#include "net/support/posix.h"

namespace sparsel::net {

/// An endpoint that listens. Errors are thrown.
class Attachment {
 public:
  /// Holds `token` until everything is closed.
  Attachment(CommProtocol protocol, const CommAddr& address, std::shared_ptr<void> token);

  const Plugin& plugin() const { return plugin_; }
  EndpointHandle endpoint() const { return endpoint_.get(); }
  uint16_t port() const { return port_; }

 private:
  std::shared_ptr<void> token_;
  const Plugin& plugin_;
  std::shared_ptr<void> endpoint_;
  uint32_t port_ = 0;
};

/// Registered memory, which keeps its endpoint alive.
class Arena {
 public:
  Arena(std::shared_ptr<Attachment> attachment, size_t bytes);
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  std::byte* data() const { return pages_.data(); }
  HcommMemHandle* handle() { return &handle_; }

 private:
  std::shared_ptr<Attachment> attachment_;
  Pages pages_;
  HcommMemHandle handle_ = nullptr;
};

/// A channel that offers an arena, or without one a stream. It keeps what it uses alive.
class OwnedChannel {
 public:
  OwnedChannel(std::shared_ptr<Attachment> attachment, HcommChannelDesc desc,
               std::shared_ptr<Arena> arena);
  OwnedChannel(const OwnedChannel&) = delete;
  OwnedChannel& operator=(const OwnedChannel&) = delete;
  ~OwnedChannel();

  ChannelHandle handle() const { return handle_of(channel_); }

 private:
  std::shared_ptr<Attachment> attachment_;
  std::shared_ptr<Arena> arena_;
  ChannelInstance* channel_ = nullptr;  ///< Not the handle, whose tag hides it from leak checkers.
};

}  // namespace sparsel::net

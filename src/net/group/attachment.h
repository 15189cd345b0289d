// Owners of the control API's handles.
#pragma once

#include <memory>
#include <optional>

#include "net/handles.h"
#include "net/support/posix.h"

namespace sparsel::net {

/// An endpoint that listens, and the one region that it may have registered. Errors are thrown.
class Attachment {
 public:
  /// Holds `token` until everything is closed.
  Attachment(CommProtocol protocol, const CommAddr& address, std::shared_ptr<void> token);
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;
  ~Attachment();

  const Plugin& plugin() const { return plugin_; }
  EndpointHandle endpoint() const { return endpoint_.get(); }
  uint16_t port() const { return port_; }

  void register_arena(size_t bytes);
  std::byte* arena() const { return arena_ ? arena_->data() : nullptr; }
  HcommMemHandle* arena_handle() { return &arena_handle_; }

 private:
  std::shared_ptr<void> token_;
  const Plugin& plugin_;
  std::optional<Pages> arena_;
  std::shared_ptr<void> endpoint_;
  HcommMemHandle arena_handle_ = nullptr;
  uint32_t port_ = 0;
};

/// A channel or a stream, which keeps its endpoint alive.
class OwnedChannel {
 public:
  OwnedChannel(std::shared_ptr<Attachment> attachment, HcommChannelDesc desc, bool is_stream);
  OwnedChannel(const OwnedChannel&) = delete;
  OwnedChannel& operator=(const OwnedChannel&) = delete;
  ~OwnedChannel();

  ChannelHandle handle() const { return handle_of(channel_); }

 private:
  std::shared_ptr<Attachment> attachment_;
  ChannelInstance* channel_ = nullptr;  ///< Not the handle, whose tag hides it from leak checkers.
};

}  // namespace sparsel::net

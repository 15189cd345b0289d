#pragma once

#include "net/group/attachment.h"
#include "net/handles.h"
#include "net/support/pipe.h"

namespace sparsel::net {

/// A plugin's own stream, as a pipe.
class StreamPipe final : public Pipe {
 public:
  explicit StreamPipe(std::unique_ptr<OwnedChannel> stream)
      : stream_(std::move(stream)),
        ops_(*channel_of(stream_->handle()).plugin->streams),
        context_(channel_of(stream_->handle()).context) {}

  size_t send(std::span<const iovec> parts) override {
    uint64_t taken = 0;
    check(ops_.send(context_, parts.data(), parts.size(), &taken));
    return taken;
  }

  size_t receive(std::span<std::byte> into) override {
    uint64_t received = 0;
    check(ops_.receive(context_, into.data(), into.size(), &received));
    return received;
  }

  /// After an error there is no need to wait either: the next operation reports it.
  std::optional<pollfd> arm(size_t readable, bool writable) override {
    pollfd wait{};
    if (ops_.arm(context_, readable, writable, &wait) != HCCL_SUCCESS) return std::nullopt;
    return wait;
  }

  bool lends() const override { return ops_.peek != nullptr; }

  const std::byte* peek(size_t bytes) override {
    const void* data = nullptr;
    check(ops_.peek(context_, bytes, &data));
    return static_cast<const std::byte*>(data);
  }

  void consume(size_t bytes) override { check(ops_.consume(context_, bytes)); }

 private:
  static void check(int32_t result) {
    if (result != HCCL_SUCCESS) fail_closed();
  }

  std::unique_ptr<OwnedChannel> stream_;
  const SparselNetStreamOps& ops_;
  void* context_;
};

}  // namespace sparsel::net

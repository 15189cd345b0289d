// Uploads through pinned memory. A driver that is given pageable memory may wait for the stream.
#pragma once

#include <deque>
#include <mutex>

#include "device/runtime.h"

namespace sparsel::device {

/// One stream's pinned buffers. They are allocated as needed, and used in turn.
class SPARSEL_EXPORT Staging {
 public:
  static constexpr size_t kBufferBytes = 256 << 10;
  static constexpr size_t kMostBuffers = 256;

  explicit Staging(Runtime& runtime) : runtime_(&runtime) {}
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  /// Stream::upload. It waits only once the stream has yet to read all kMostBuffers.
  void upload(Stream& stream, void* to, const void* from, size_t bytes);

 private:
  struct Buffer {
    std::unique_ptr<Event> last_read;
    void* data;
  };

  /// Moves a buffer that may be written to the back.
  Buffer& next_buffer();

  Runtime* runtime_;
  std::mutex mutex_;
  std::deque<Buffer> buffers_;
};

}  // namespace sparsel::device

#include "device/staging.h"

#include <algorithm>
#include <cstring>
#include <new>

namespace sparsel::device {

Staging::~Staging() {
  try {
    for (const Buffer& buffer : buffers_) runtime_->release(buffer.data, Place::kHost);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the device has failed
  }
}

void Staging::upload(Stream& stream, void* to, const void* from, size_t bytes) {
  const std::lock_guard lock(mutex_);
  for (size_t done = 0; done < bytes; done += kBufferBytes) {
    const size_t part = std::min(bytes - done, kBufferBytes);
    const Buffer& buffer = next_buffer();
    std::memcpy(buffer.data, static_cast<const char*>(from) + done, part);
    stream.copy(static_cast<char*>(to) + done, buffer.data, part, Direction::kToDevice);
    stream.record(*buffer.last_read);
  }
}

Staging::Buffer& Staging::next_buffer() {
  const bool has_free = !buffers_.empty() && buffers_.front().last_read->is_reached();
  if (!has_free && buffers_.size() < kMostBuffers) {
    Buffer fresh{runtime_->make_event(/*timed=*/false),
                 runtime_->allocate(kBufferBytes, Place::kHost)};
    if (fresh.data != nullptr) return buffers_.emplace_back(std::move(fresh));
    if (buffers_.empty()) throw std::bad_alloc();
  }
  buffers_.front().last_read->wait();
  buffers_.push_back(std::move(buffers_.front()));
  buffers_.pop_front();
  return buffers_.back();
}

}  // namespace sparsel::device

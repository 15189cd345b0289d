// What a framework's device plugin needs of a device: memory, streams, events and operators.
//
// Private to the front ends. host.h and gpu.h declare its two forms. Every function may be called
// from any thread, and throws if the device has failed.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "sparsel/context.h"

namespace sparsel::device {

/// A point in a stream. Until it is recorded, it counts as reached.
class Event {
 public:
  virtual ~Event() = default;

  virtual bool is_reached() const = 0;
  virtual void wait() const = 0;
  /// Both must be timed, and reached.
  virtual int64_t nanoseconds_since(const Event& start) const = 0;
};

enum class Direction : uint8_t { kToDevice, kToHost, kOnDevice };

/// Does its work in order, at some time after the call that queued it.
class Stream {
 public:
  virtual ~Stream() = default;

  /// What Context::stream() returns, for the runtime's back end to queue operators here.
  virtual void* handle() = 0;

  /// Both ends must stay until the copy is done. It may wait, unless the host's is a Place::kHost.
  virtual void copy(void* to, const void* from, size_t bytes, Direction direction) = 0;
  /// A copy to the device that has read `from` by the time it returns.
  virtual void upload(void* to, const void* from, size_t bytes) = 0;
  /// `function` must neither throw nor use the runtime.
  virtual void call(std::function<void()> function) = 0;

  virtual void record(Event& event) = 0;
  /// Holds later work back until the point at which the event is recorded now.
  virtual void follow(const Event& event) = 0;
  /// Returns once all that is queued is done.
  virtual void wait() = 0;
};

struct Memory {
  int64_t free;
  int64_t total;
};

enum class Place : uint8_t {
  kDevice,
  /// Host memory that the device can copy from and to while the host goes on.
  kHost,
};

class Runtime {
 public:
  virtual ~Runtime() = default;

  virtual std::string name() const = 0;

  /// For a Context that has one of this runtime's streams, and allocates in that stream's order.
  /// An operator that takes ids has checked them by the time it returns.
  virtual const Backend& backend() const = 0;

  virtual Memory memory() const = 0;
  /// Aligned to 256 bytes. Null if there is too little.
  virtual void* allocate(size_t bytes, Place place) = 0;
  /// Waits for every stream first.
  virtual void release(void* data, Place place) = 0;

  virtual std::unique_ptr<Stream> make_stream() = 0;
  virtual std::unique_ptr<Event> make_event(bool timed) = 0;
  /// Waits for every stream.
  virtual void wait() = 0;
};

}  // namespace sparsel::device

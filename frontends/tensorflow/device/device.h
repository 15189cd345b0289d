// The one SPARSEL device of the process: a runtime, and the account of its memory.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "abi.h"
#include "device/runtime.h"

namespace sparsel::tf::device {

using sparsel::device::Direction;
using sparsel::device::Event;
using sparsel::device::Place;
using sparsel::device::Runtime;
using sparsel::device::Stream;

/// TensorFlow's allocator takes memory in large regions, and these are their statistics.
struct Usage {
  int64_t allocations = 0;
  int64_t bytes = 0;
  int64_t peak_bytes = 0;
  int64_t largest_bytes = 0;
};

class Device {
 public:
  /// Without a `memory_limit`, all of the runtime's memory may be used.
  Device(std::unique_ptr<Runtime> runtime, std::optional<int64_t> memory_limit);

  /// Throws in a child that was forked after the first stream was made. It has neither the streams'
  /// threads nor the one with which TensorFlow awaits copies, and would wait for ever.
  Runtime& runtime() const;
  std::unique_ptr<Stream> make_stream() const;
  const std::string& name() const { return name_; }
  int64_t memory_limit() const { return memory_limit_; }

  /// Null if the runtime has too little, or the limit allows no more.
  void* allocate(size_t bytes);
  void release(void* data);
  Usage usage() const;

  /// The stream in whose order TensorFlow reuses memory. Null until it has shown which that is.
  Stream* compute_stream() const { return compute_stream_; }
  void set_compute_stream(Stream* stream) {
    compute_stream_.store(stream, std::memory_order_release);
  }

 private:
  std::unique_ptr<Runtime> runtime_;
  std::string name_;
  int64_t memory_limit_;
  std::atomic<Stream*> compute_stream_ = nullptr;
  mutable std::mutex mutex_;
  std::map<void*, int64_t> bytes_at_;
  Usage usage_;
};

/// Only after the device has been enabled.
Device& the_device();

/// The stream that a kernel of the device queues its work on, or null for a kernel of the CPU.
Stream* stream_of(TF_OpKernelContext* context);

}  // namespace sparsel::tf::device

// The emulated device's memory, which is the host's with traps in it.
#pragma once

#include <cstddef>
#include <mutex>

#include "sparsel/export.h"

namespace sparsel::gpu::emulator {

/// Fills fresh memory with what is NaN in every float type, and far too large as an index.
SPARSEL_EXPORT void poison(void* data, size_t bytes);

/// Poisoned memory. Under AddressSanitizer, it is an error to touch it without a DeviceAccess.
void* allocate(size_t bytes);
void release(void* data);

/// Held while the device works, which it does for one host thread at a time.
class DeviceAccess {
 public:
  DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
  ~DeviceAccess();

 private:
  std::lock_guard<std::mutex> lock_;
};

}  // namespace sparsel::gpu::emulator

#include "gpu/emulator/memory.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <new>

#include "gpu/emulator/sanitizer.h"

namespace sparsel::gpu::emulator {
namespace {

constexpr std::align_val_t kAlignment{256};

std::mutex device_mutex;

/// Never destroyed, as some memory is never released.
std::map<void*, size_t>& allocations() {
  static auto& bytes_at = *new std::map<void*, size_t>;
  return bytes_at;
}

}  // namespace

void poison(void* data, size_t bytes) {
  constexpr unsigned char kPattern[]{0xFB, 0x7F};
  auto* to = static_cast<char*>(data);
  size_t filled = std::min(bytes, sizeof kPattern);
  std::copy_n(kPattern, filled, to);
  for (; filled < bytes; filled *= 2)
    std::memcpy(to + filled, to, std::min(filled, bytes - filled));
}

void* allocate(size_t bytes) {
  void* data = ::operator new(bytes, kAlignment);
  poison(data, bytes);
  sanitizer::forbid(data, bytes);
  const std::lock_guard lock(device_mutex);
  allocations().emplace(data, bytes);
  return data;
}

void release(void* data) {
  const std::lock_guard lock(device_mutex);
  allocations().erase(data);
  ::operator delete(data, kAlignment);
}

DeviceAccess::DeviceAccess() : lock_(device_mutex) {
  for (const auto& [data, bytes] : allocations()) sanitizer::allow(data, bytes);
}

DeviceAccess::~DeviceAccess() {
  for (const auto& [data, bytes] : allocations()) sanitizer::forbid(data, bytes);
}

}  // namespace sparsel::gpu::emulator

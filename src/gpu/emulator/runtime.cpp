// All devices share one memory, and have done their work by the time a call returns.
#include "gpu/runtime.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include "gpu/emulator/memory.h"
#include "gpu/emulator/scheduler.h"

int sparsel::gpu::warp_lanes() { return emulator::lanes_per_warp(); }

namespace sparsel::gpu::runtime {
namespace {

using emulator::DeviceAccess;

/// Copies to the host arrive only once it waits for them, so that a missing wait shows.
thread_local std::vector<std::pair<char*, std::vector<char>>> copies_under_way;

thread_local int selected_device = 0;

template <class Word>
void sort_words(Array& keys, Array& items, int bits) {
  auto* key = keys.mutable_data<Word>();
  auto* item = items.mutable_data<Word>();
  std::vector<std::pair<Word, Word>> pairs(keys.size());
  for (size_t at = 0; at < pairs.size(); ++at) pairs[at] = {key[at], item[at]};
  const Word mask = ~Word{0} >> (sizeof(Word) * 8 - bits);
  std::stable_sort(pairs.begin(), pairs.end(), [&](const auto& one, const auto& other) {
    return (one.first & mask) < (other.first & mask);
  });
  for (size_t at = 0; at < pairs.size(); ++at) std::tie(key[at], item[at]) = pairs[at];
}

}  // namespace

int current_device() { return selected_device; }
void select_device(int device) { selected_device = device; }
std::string describe_devices() { return "0\nGPU emulator"; }
bool is_capturing(void* /*stream*/) { return false; }
void wait_for_stream(void* /*stream*/) { wait_for_device(); }

void wait_for_device() {
  for (const auto& [to, bytes] : std::exchange(copies_under_way, {})) {
    std::copy(bytes.begin(), bytes.end(), to);
  }
}

void copy_to_host(void* to, const void* from, size_t bytes, void* /*stream*/) {
  emulator::poison(to, bytes);
  const DeviceAccess access;
  const auto* first = static_cast<const char*>(from);
  copies_under_way.emplace_back(static_cast<char*>(to), std::vector(first, first + bytes));
}

void copy_to_device(void* to, const void* from, size_t bytes, void* stream) {
  copy_on_device(to, from, bytes, stream);
}

void copy_on_device(void* to, const void* from, size_t bytes, void* /*stream*/) {
  const DeviceAccess access;
  if (bytes > 0) std::memcpy(to, from, bytes);
}

void fill_zeros(void* to, size_t bytes, void* /*stream*/) {
  const DeviceAccess access;
  if (bytes > 0) std::memset(to, 0, bytes);
}

void* allocate_on_device(size_t bytes) {
  void* data = emulator::allocate(bytes);
  fill_zeros(data, bytes, nullptr);
  return data;
}

void* allocate_mapped(size_t bytes) {
  static auto& kept = *new std::vector<std::vector<char>>;
  const DeviceAccess access;
  return kept.emplace_back(bytes).data();
}

void inclusive_sum(Context& /*context*/, Array& numbers) {
  const DeviceAccess access;
  auto* data = numbers.mutable_data<uint64_t>();
  std::inclusive_scan(data, data + numbers.size(), data);
}

void sort_pairs(Context& /*context*/, Array& keys, Array& items, int bits) {
  if (bits == 0) return;
  const DeviceAccess access;
  if (keys.dtype() == DType::kInt32) {
    sort_words<uint32_t>(keys, items, bits);
  } else {
    sort_words<uint64_t>(keys, items, bits);
  }
}

}  // namespace sparsel::gpu::runtime

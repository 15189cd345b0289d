#include "common/registry.h"

#include <algorithm>
#include <cstring>

namespace sparsel::net {
namespace {

Region parse(const void* blob, uint32_t bytes) {
  if (bytes != sizeof(Region)) throw Error(HCCL_E_PARA, "this is no exported region");
  Region region{};
  std::memcpy(&region, blob, sizeof region);
  return region;
}

}  // namespace

HcommMemHandle Registry::add(const CommMem& memory, Pin pin) {
  const Region region{id_, reinterpret_cast<uint64_t>(memory.addr), memory.size, pin.remote_key,
                      pin.description};
  const std::lock_guard lock(mutex_);
  entries_.push_back({region, std::move(pin)});
  return &entries_.back();
}

std::list<Registry::Entry>::iterator Registry::find(HcommMemHandle handle) {
  const auto found = std::find_if(entries_.begin(), entries_.end(),
                                  [&](const Entry& entry) { return &entry == handle; });
  if (found == entries_.end()) throw Error(HCCL_E_NOT_FOUND, "no such region");
  return found;
}

void Registry::remove(HcommMemHandle handle) {
  const std::lock_guard lock(mutex_);
  entries_.erase(find(handle));
}

Region& Registry::region(HcommMemHandle handle) {
  const std::shared_lock lock(mutex_);
  return find(handle)->region;
}

std::vector<Region> Registry::regions() const {
  const std::shared_lock lock(mutex_);
  std::vector<Region> all;
  all.reserve(entries_.size());
  for (const Entry& entry : entries_) all.push_back(entry.region);
  return all;
}

uint64_t Registry::local_key(uint64_t address, uint64_t bytes) const {
  const std::shared_lock lock(mutex_);
  for (const Entry& entry : entries_) {
    if (entry.region.holds(address, bytes)) return entry.pin.local_key;
  }
  throw Error(HCCL_E_NOT_FOUND, "the local range is not inside one registered region");
}

Region Registry::import(const void* blob, uint32_t bytes) {
  const std::lock_guard lock(mutex_);
  return imports_.emplace_back(parse(blob, bytes));
}

void Registry::unimport(const void* blob, uint32_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto found = std::find(imports_.begin(), imports_.end(), parse(blob, bytes));
  if (found == imports_.end()) throw Error(HCCL_E_NOT_FOUND, "this region is not imported");
  imports_.erase(found);
}

std::optional<Region> Registry::imported(uint64_t owner, uint64_t address, uint64_t bytes) const {
  const std::shared_lock lock(mutex_);
  // The newest first: memory that was registered again has a new key.
  const auto found = std::find_if(imports_.rbegin(), imports_.rend(), [&](const Region& region) {
    return region.owner == owner && region.holds(address, bytes);
  });
  return found == imports_.rend() ? std::nullopt : std::optional(*found);
}

}  // namespace sparsel::net

// The memory that an endpoint has registered, and what it has imported from peers.
#pragma once

#include <array>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <span>
#include <vector>

#include "net/support/error.h"
#include "net/support/posix.h"

namespace sparsel::net {

/// What a peer's device needs beside the key, if anything.
using Description = std::array<uint64_t, 6>;

/// A registered range, as peers learn of it. Reaching it takes the key.
struct Region {
  uint64_t owner;  ///< The registry's id.
  uint64_t address;
  uint64_t size;
  uint64_t key;
  Description description;

  bool holds(uint64_t start, uint64_t bytes) const {
    return start >= address && bytes <= size && start - address <= size - bytes;
  }
  bool operator==(const Region&) const = default;
};

/// What a device made of a registration.
struct Pin {
  uint64_t remote_key = 0;
  uint64_t local_key = 0;
  std::shared_ptr<void> hold;
  Description description{};
};

class Registry {
 public:
  uint64_t id() const { return id_; }

  HcommMemHandle add(const CommMem& memory, Pin pin);
  /// Waits for an access in progress. After it, no peer touches the memory.
  void remove(HcommMemHandle handle);
  Region& region(HcommMemHandle handle);
  std::vector<Region> regions() const;

  /// The local key of a region that holds the range. Throws if none does.
  uint64_t local_key(uint64_t address, uint64_t bytes) const;

  Region import(const void* blob, uint32_t bytes);
  void unimport(const void* blob, uint32_t bytes);
  std::optional<Region> imported(uint64_t owner, uint64_t address, uint64_t bytes) const;

  /// Calls `use` with the range that a peer asks for, if its key opens it. Throws otherwise.
  template <class Use>
  auto access(uint64_t key, uint64_t address, uint64_t bytes, const Use& use) const {
    const std::shared_lock lock(mutex_);
    for (const Entry& entry : entries_) {
      if (entry.region.key == key && entry.region.holds(address, bytes)) {
        return use(std::span(reinterpret_cast<std::byte*>(address), bytes));
      }
    }
    throw Error(HCCL_E_NOT_FOUND, "the peer reached outside registered memory");
  }

 private:
  struct Entry {
    Region region;
    Pin pin;
  };

  std::list<Entry>::iterator find(HcommMemHandle handle);

  const uint64_t id_ = random_bits();
  mutable std::shared_mutex mutex_;
  std::list<Entry> entries_;
  std::vector<Region> imports_;
};

}  // namespace sparsel::net

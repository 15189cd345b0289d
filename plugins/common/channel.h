// A channel's one-sided operations: checks them, and hands them to the plugin's transport.
#pragma once

#include <memory>
#include <vector>

#include "common/session.h"

namespace sparsel::net {

class Channel {
 public:
  Channel(Endpoint& endpoint, const HcommChannelDesc& desc);

  void start();
  int32_t status() const { return session_.status(); }

  void write(void* remote, const void* local, uint64_t bytes);
  void write_and_notify(void* remote, const void* local, uint64_t bytes, uint32_t index);
  void read(void* local, const void* remote, uint64_t bytes);
  void notify(uint32_t index) { write_and_notify(nullptr, nullptr, 0, index); }
  void wait(uint32_t index, uint32_t seconds);
  void fence();

 private:
  void trade_regions(const Connection& connection);
  void require_ready() const;
  void require_index(uint32_t index) const;
  Region remote_region(uint64_t address, uint64_t bytes) const;
  void post(bool is_read, const void* local, const void* remote, uint64_t bytes, uint32_t notify);

  Endpoint& endpoint_;
  HcommChannelDesc desc_;  ///< Its pointers are stale.
  std::vector<Region> offered_;
  std::vector<Region> reachable_;
  uint64_t peer_ = 0;  ///< The id of its registry.
  Completions completions_;
  std::unique_ptr<Transport> transport_;
  Session session_;
};

}  // namespace sparsel::net

// One of the two processes that a check runs in.
#pragma once

#include <cstring>
#include <list>
#include <span>
#include <string>
#include <vector>

#include "sparsel/net/api.h"

namespace sparsel::net::conformance {

/// Ends the check as failed.
[[noreturn]] void fail(const std::string& what);

void expect(bool condition, const char* what);
void expect_result(int32_t result, int32_t expected, const char* call);
inline void expect_success(int32_t result, const char* call) {
  expect_result(result, HCCL_SUCCESS, call);
}

/// Registered memory, and where its twin lies in the peer.
struct Memory {
  std::vector<uint8_t> bytes;
  HcommMemHandle handle = nullptr;
  uint8_t* remote = nullptr;

  uint8_t* local() { return bytes.data(); }
};

/// Both sides call the same functions in the same order. Side 0 is the server.
class Side {
 public:
  static constexpr uint32_t kNotifyCount = 4;
  /// For what must happen. Generous, since the suite also runs on emulated devices.
  static constexpr uint32_t kSeconds = 20;

  /// `socket` leads to the other side.
  Side(bool is_first, int socket, const EndpointDesc& desc);
  /// Takes everything down in the documented order, once both sides are done.
  void finish();

  bool is_first() const { return is_first_; }
  EndpointHandle endpoint() const { return endpoint_; }
  uint16_t server_port() const { return server_port_; }

  /// Zeroed.
  Memory& add_memory(size_t bytes);
  void unregister(Memory& memory);

  /// A channel that offers all memory. `name` must outlast the result.
  HcommChannelDesc describe(const char* name) const;
  ChannelHandle create(HcommChannelDesc desc);
  /// Polls until it is no longer connecting, or the time has passed.
  static int32_t settle(std::span<const ChannelHandle> channels, double seconds = kSeconds);
  ChannelHandle connect(const HcommChannelDesc& desc);
  ChannelHandle connect() { return connect(describe("conformance")); }

  std::string trade(const std::string& ours) const;
  template <class T>
  T trade_value(T value) const {
    const std::string theirs = trade({reinterpret_cast<const char*>(&value), sizeof(T)});
    std::memcpy(static_cast<void*>(&value), theirs.data(), sizeof(T));
    return value;
  }
  void meet() const { trade(""); }

  /// The second side kills itself, and the first returns when it is gone.
  void kill_second();

 private:
  bool is_first_;
  int socket_;
  bool is_alone_ = false;
  EndpointDesc peer_;
  EndpointHandle endpoint_ = nullptr;
  uint16_t server_port_ = 0;
  std::list<Memory> memories_;
  std::vector<ChannelHandle> channels_;
};

struct Check {
  const char* name;
  void (*run)(Side&);
};

std::span<const Check> checks();

}  // namespace sparsel::net::conformance

#include "common/endpoint.h"

#include <algorithm>

namespace sparsel::net {

HcommMemHandle Endpoint::register_memory(const CommMem& memory) {
  require_pointers(memory.addr);
  if (memory.type != COMM_MEM_TYPE_HOST) throw Error(HCCL_E_NOT_SUPPORT, "not host memory");
  if (memory.size == 0 || memory.size > UINT64_MAX - reinterpret_cast<uint64_t>(memory.addr)) {
    throw Error(HCCL_E_PARA, "a region cannot have ", memory.size, " bytes");
  }
  return registry_.add(memory, pin(memory));
}

std::shared_ptr<Listener> Endpoint::listen(uint16_t port) {
  auto listener = Listener::at(locate(address_, port));
  if (!listener)
    throw Error(HCCL_E_SYSCALL, "port ", port, " of ", to_string(address_), " is taken");
  const std::lock_guard lock(mutex_);
  if (std::count(listeners_.begin(), listeners_.end(), listener) == 0) {
    listeners_.push_back(listener);
  }
  return listener;
}

uint16_t Endpoint::listen_anywhere() {
  // Drawn by us, because the kernel draws no port for a Unix socket. Linux's own range.
  constexpr uint16_t kFirstPort = 32768;
  constexpr uint16_t kPortCount = 28232;
  constexpr int kDraws = 1000;
  const std::lock_guard lock(mutex_);
  for (int draw = 0; free_port_ == 0; ++draw) {
    if (draw == kDraws) throw Error(HCCL_E_SYSCALL, "no port is free at ", to_string(address_));
    const uint16_t port = kFirstPort + random_bits() % kPortCount;
    if (auto listener = Listener::at(locate(address_, port))) {
      listeners_.push_back(std::move(listener));
      free_port_ = port;
    }
  }
  return free_port_;
}

const char* obstacle(const EndpointDesc* desc, void (*find_devices)()) noexcept try {
  desc == nullptr ? find_devices() : make_endpoint(*desc).reset();
  return nullptr;
} catch (const std::exception& error) {
  thread_local std::array<char, 512> message;
  std::snprintf(message.data(), message.size(), "%s", error.what());
  return message.data();
}

}  // namespace sparsel::net

#include "net/conformance/side.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "net/support/error.h"
#include "net/support/posix.h"

namespace sparsel::net::conformance {

void fail(const std::string& what) {
  std::fprintf(stderr, "    %s\n", what.c_str());
  _exit(1);
}

void expect(bool condition, const char* what) {
  if (!condition) fail(text("expected that ", what));
}

void expect_result(int32_t result, int32_t expected, const char* call) {
  if (result != expected) fail(text(call, " gave ", result, ", not ", expected));
}

Side::Side(bool is_first, int socket, const EndpointDesc& desc)
    : is_first_(is_first), socket_(socket), peer_(trade_value(desc)) {
  expect_success(HcommEndpointCreate(&desc, &endpoint_), "creating an endpoint");
  uint32_t port = 0;
  expect_success(HcommEndpointGetListenPort(endpoint_, &port), "getListenPort");
  const uint32_t theirs = trade_value(port);
  server_port_ = is_first ? port : theirs;
}

void Side::finish() {
  if (!is_alone_) meet();
  if (!channels_.empty()) HcommChannelDestroy(channels_.data(), channels_.size());
  for (Memory& memory : memories_) {
    if (memory.handle != nullptr) unregister(memory);
  }
  HcommEndpointDestroy(endpoint_);
}

Memory& Side::add_memory(size_t bytes) {
  Memory& memory = memories_.emplace_back();
  // The sides are forks of one process. Twins at one address would hide a mix-up of the two.
  memory.bytes.reserve(bytes + (is_first_ ? 0 : 1 << 20));
  memory.bytes.resize(bytes);
  const CommMem range{COMM_MEM_TYPE_HOST, memory.local(), bytes};
  expect_success(HcommMemReg(endpoint_, "conformance", &range, &memory.handle), "registerMemory");
  memory.remote = trade_value(memory.local());
  return memory;
}

void Side::unregister(Memory& memory) {
  expect_success(HcommMemUnreg(endpoint_, std::exchange(memory.handle, nullptr)),
                 "unregisterMemory");
}

HcommChannelDesc Side::describe(const char* name) const {
  HcommChannelDesc desc;
  HcommChannelDescInit(&desc, 1);
  desc.remoteEndpoint = peer_;
  desc.notifyNum = kNotifyCount;
  desc.exchangeAllMems = true;
  desc.role = is_first_ ? HCOMM_SOCKET_ROLE_SERVER : HCOMM_SOCKET_ROLE_CLIENT;
  desc.port = server_port_;
  desc.channelName = name;
  return desc;
}

ChannelHandle Side::create(HcommChannelDesc desc) {
  // A plugin must copy what it keeps, so these are spoiled after the call.
  std::string name = desc.channelName == nullptr ? "" : desc.channelName;
  if (desc.channelName != nullptr) desc.channelName = name.c_str();
  ChannelHandle channel = 0;
  expect_success(HcommChannelCreate(endpoint_, COMM_ENGINE_CPU, &desc, 1, &channel),
                 "creating a channel");
  explicit_bzero(name.data(), name.size());
  return channels_.emplace_back(channel);
}

int32_t Side::settle(std::span<const ChannelHandle> channels, double seconds) {
  const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
  std::vector<int32_t> statuses(channels.size());
  while (true) {
    expect_success(HcommChannelGetStatus(channels.data(), channels.size(), statuses.data()),
                   "getStatus");
    const int32_t worst = *std::max_element(statuses.begin(), statuses.end());
    if (worst != HCOMM_CHANNEL_STATUS_CONNECTING || Clock::now() > deadline) return worst;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

ChannelHandle Side::connect(const HcommChannelDesc& desc) {
  const ChannelHandle channel = create(desc);
  expect_result(settle({&channel, 1}), HCOMM_CHANNEL_STATUS_READY, "the channel's status");
  return channel;
}

std::string Side::trade(const std::string& ours) const {
  const std::string packet = "." + ours;  // An empty packet would look like the end.
  send(socket_, packet.data(), packet.size(), MSG_NOSIGNAL);
  std::string theirs(1 << 16, '\0');
  const ssize_t received = recv(socket_, theirs.data(), theirs.size(), 0);
  if (received <= 0) _exit(1);  // The other side has said what failed.
  return theirs.substr(1, received - 1);
}

void Side::kill_second() {
  meet();
  if (!is_first_) raise(SIGKILL);
  char unused = 0;
  recv(socket_, &unused, 1, 0);
  is_alone_ = true;
}

}  // namespace sparsel::net::conformance

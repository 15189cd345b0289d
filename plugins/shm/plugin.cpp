// The shared-memory plugin, for processes in one network namespace of one host.
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstring>

#include "common/pipe_endpoint.h"
#include "shm/ring_pipe.h"

namespace sparsel::net {
namespace {

/// A message of one byte, with room for one file descriptor.
struct FileMessage {
  char byte = 0;
  iovec part{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{nullptr, 0, &part, 1, control.data(), CMSG_LEN(sizeof(int)), 0};
};

Descriptor send_new_file(const Connection& connection) {
  Descriptor file = RingPipe::create_file();
  const int number = file.get();
  FileMessage message;
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_len = CMSG_LEN(sizeof number);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), &number, sizeof number);
  connection.wait(connection.socket.writable());
  checked(sendmsg(connection.socket.get(), &message.header, MSG_NOSIGNAL), "sending a memory file");
  return file;
}

Descriptor receive_file(const Connection& connection) {
  FileMessage message;
  connection.wait(connection.socket.readable());
  if (recvmsg(connection.socket.get(), &message.header, MSG_CMSG_CLOEXEC) != 1) fail_closed();
  const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS ||
      rights->cmsg_len != CMSG_LEN(sizeof(int))) {
    throw Error(HCCL_E_SYSCALL, "no memory file arrived; is the limit on open files reached?");
  }
  int number = -1;
  std::memcpy(&number, CMSG_DATA(rights), sizeof number);
  return Descriptor(number);
}

class ShmEndpoint final : public PipeEndpoint {
 public:
  using PipeEndpoint::PipeEndpoint;

  /// An abstract Unix socket, which leaves no file behind.
  SocketAddress locate(const CommAddr& address, uint16_t port) const override {
    const std::string name = text("sparsel/", to_string(address), "/", port);
    SocketAddress located;
    auto& local = reinterpret_cast<sockaddr_un&>(located.storage);
    local.sun_family = AF_UNIX;
    name.copy(local.sun_path + 1, name.size());
    located.size = offsetof(sockaddr_un, sun_path) + 1 + name.size();
    return located;
  }

  std::unique_ptr<Pipe> make_pipe(Connection connection) override {
    const bool is_server = connection.is_server;
    const Descriptor file = is_server ? send_new_file(connection) : receive_file(connection);
    return std::make_unique<RingPipe>(std::move(connection.socket), file, is_server);
  }
};

}  // namespace

std::unique_ptr<Endpoint> make_endpoint(const EndpointDesc& desc) {
  return std::make_unique<ShmEndpoint>(desc);
}

}  // namespace sparsel::net

const HcommNicPluginInfo* HcommNicPluginGetInfo() {
  static constexpr auto kInfo = sparsel::net::plugin_info("shm", {SPARSEL_NET_PROTOCOL_SHM});
  return &kInfo;
}

const SparselNetStreamOps* SparselNetPluginGetStreamOps() {
  static const SparselNetStreamOps kOps = sparsel::net::stream_ops(/*lends=*/true);
  return &kOps;
}
